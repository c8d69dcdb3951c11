import type { Readable } from "node:stream";
import { CHUNK_BYTES } from "./limits.ts";

const STEP = 256;

/** Counts the chunks between a source and the wire. Back-pressure goes by bytes alone, and a chunk may be one byte. */
export class Backlog {
  #chunks = 0;
  readonly #onChange: () => void;

  /** Make it before reading the source. */
  constructor(source: Readable, onChange: () => void) {
    this.#onChange = onChange;
    // What has come so far becomes one chunk.
    if (source.readableLength > 0) {
      source.unshift(source.read());
      this.#chunks++;
    }
    const { push } = source;
    source.push = (chunk: unknown) => {
      if (chunk !== null && ++this.#chunks % STEP === 0) onChange();
      return push.call(source, chunk);
    };
  }

  get bytes(): number {
    return Math.max(0, this.#chunks - (this.#chunks % STEP)) * CHUNK_BYTES;
  }

  /** For each chunk that has been written or dropped. */
  readonly pass = (): void => {
    if (this.#chunks-- % STEP === 0) this.#onChange();
  };
}
