import { doubled } from "../util/back-off.ts";

export const MAX_ATTEMPTS = 15;
const FIRST_DELAY_MS = 100;
const LONGEST_DELAY_MS = 5 * 60_000;

/** Doubles with each failure. The lower half is certain and the upper half random, so that retries spread out. */
export function retryDelayMs(failures: number, random: () => number): number {
  const ceiling = doubled(FIRST_DELAY_MS, failures - 1, LONGEST_DELAY_MS);
  return Math.round((ceiling * (1 + random())) / 2);
}
