import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";

/** UTF-8, unless a byte-order mark says UTF-16, as Windows PowerShell's `>` does. Throws for anything else. */
export function decodeText(bytes: Uint8Array): string {
  const text = new TextDecoder(getBOMEncoding(bytes) ?? "utf-8", { fatal: true }).decode(bytes);
  if (text.includes("\0")) throw new Error("it is not text");
  return text;
}
