import type { Readable, Writable } from "node:stream";
import { Backlog } from "./backlog.ts";
import { CHUNK_BYTES, READ_AHEAD_BYTES, STALLED_BYTES } from "./limits.ts";

/** A request's body. It keeps what it has read until told to forget, and so can be sent to one pod after another. */
export class Body {
  /** The size of the copy. */
  copied = 0;
  #copy: Buffer[] | undefined = [];
  #ended: boolean;
  #stalled = false;
  #sink: Writable | undefined;
  #endSink: (() => void) | undefined;
  readonly #source: Readable;
  readonly #backlog: Backlog;
  readonly #onChange: () => void;

  /** `onChange` is called when `copied` or `unread` has changed. */
  constructor(source: Readable, onChange: () => void) {
    this.#source = source;
    this.#onChange = onChange;
    this.#backlog = new Backlog(source, onChange);
    // An empty body ends without being read.
    this.#ended = source.readableEnded;
    source.on("data", (chunk: Buffer) => this.#take(chunk));
    source.on("end", () => {
      this.#ended = true;
      this.#endSink?.();
    });
  }

  get replayable(): boolean {
    return this.#copy !== undefined;
  }

  get sending(): boolean {
    return this.#sink !== undefined;
  }

  /** How much may be piling up in the source. */
  get unread(): number {
    return (this.#stalled ? STALLED_BYTES : 0) + this.#backlog.bytes;
  }

  /** Sends it from its first byte, with back-pressure. */
  sendTo(sink: Writable, end: () => void): void {
    this.#sink = sink;
    this.#endSink = end;
    let room = true;
    for (const chunk of this.#copy ?? []) room = sink.write(chunk);
    if (this.#ended) end();
    sink.on("drain", () => {
      if (this.#sink === sink) this.#stall(false);
    });
    this.#stall(!room && !this.#ended);
  }

  /** Takes it back from a pod that will not answer. */
  withdraw(): void {
    this.#sink = this.#endSink = undefined;
  }

  forget(): void {
    this.#copy = undefined;
    this.copied = 0;
  }

  /** Left unread, the rest would block the next request on the connection. */
  discard(): void {
    this.withdraw();
    this.forget();
    this.#source.resume();
  }

  #take(chunk: Buffer): void {
    const sink = this.#sink;
    if (this.#copy) {
      // The chunk itself may be a slice that keeps a far larger buffer alive.
      this.#copy.push(Buffer.from(chunk));
      this.copied += chunk.length + CHUNK_BYTES;
    }
    if (sink && !sink.writableEnded) {
      this.#stall(!sink.write(chunk, this.#backlog.pass));
      return;
    }
    this.#backlog.pass();
    this.#stall(!sink && this.copied >= READ_AHEAD_BYTES);
  }

  #stall(stalled: boolean): void {
    if (stalled) this.#source.pause();
    else if (this.#stalled) this.#source.resume();
    this.#stalled = stalled;
    this.#onChange();
  }
}
