export { crc32 } from "node:zlib";

/** The Adler-32 of a text's UTF-8 bytes, as in zlib. */
export function adler32(text: string): number {
  let [low, high] = [1, 0];
  for (const byte of new TextEncoder().encode(text)) {
    low = (low + byte) % 65521;
    high = (high + low) % 65521;
  }
  return high * 65536 + low;
}
