// A request as it goes to a pod over HTTP/1.
import type { Socket } from "node:net";
import { Writable } from "node:stream";
import { type RawHeaders, TOKEN } from "./headers.ts";

const NOT_IN_TARGET = /[^!-\xff]/;
const NOT_IN_VALUE = /[^\t -~\x80-\xff]/;

/** Throws for what could be read as another line. Not every header has been through a parser: a route sets some. */
export function requestHead(method: string, target: string, headers: RawHeaders): string {
  if (NOT_IN_TARGET.test(target)) throw new Error("The request's target has an invalid character.");
  return `${method} ${target} HTTP/1.1\r\n${linesOf(headers)}\r\n`;
}

function linesOf(fields: RawHeaders): string {
  let lines = "";
  for (let at = 0; at < fields.length; at += 2) {
    const name = fields[at] ?? "";
    const value = fields[at + 1] ?? "";
    if (!TOKEN.test(name) || NOT_IN_VALUE.test(value)) throw new Error("A header has an invalid character.");
    lines += `${name}: ${value}\r\n`;
  }
  return lines;
}

/** One request's body. Ending it leaves the connection open. */
export class Upload extends Writable {
  bytes = 0;
  readonly #socket: Socket;
  readonly #chunked: boolean;
  #trailers = "";

  constructor(socket: Socket, chunked: boolean) {
    super({ autoDestroy: false });
    this.#socket = socket;
    this.#chunked = chunked;
  }

  /** Throws if one is invalid. */
  endWith(trailers: RawHeaders): void {
    this.#trailers = linesOf(trailers);
    this.end();
  }

  override _writev(chunks: { chunk: Buffer }[], done: () => void): void {
    const socket = this.#socket;
    const bytes = chunks.length === 1 && chunks[0] ? chunks[0].chunk : Buffer.concat(chunks.map(({ chunk }) => chunk));
    this.bytes += bytes.length;
    // The connection itself reports its loss.
    const written = () => done();
    if (!this.#chunked || bytes.length === 0) return void socket.write(bytes, written);
    socket.cork();
    socket.write(`${bytes.length.toString(16)}\r\n`, "latin1");
    socket.write(bytes);
    socket.write("\r\n", "latin1", written);
    socket.uncork();
  }

  override _final(done: () => void): void {
    if (this.#chunked) this.#socket.write(`0\r\n${this.#trailers}\r\n`, "latin1", () => done());
    else done();
  }
}
