import { timingSafeEqual } from "node:crypto";

/** Compares in a time that does not tell how much of a guess was right. */
export function proves(given: string, secret: string): boolean {
  const [a, b] = [Buffer.from(given), Buffer.from(secret)];
  return b.length > 0 && a.length === b.length && timingSafeEqual(a, b);
}
