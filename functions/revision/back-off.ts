import { doubled } from "../../shared/util/back-off.ts";

const LONGEST_STEP_MS = 3_600_000;

/** When the time since `start` next doubles, up to an hour apart, so that every pass asks for the same timer. */
export function nextDoubling(start: number, now: number, firstMs: number): number {
  const age = Math.max(0, now - start);
  const step = doubled(firstMs, Math.floor(Math.log2(Math.max(1, age / firstMs))), LONGEST_STEP_MS);
  return start + (Math.floor(age / step) + 1) * step;
}
