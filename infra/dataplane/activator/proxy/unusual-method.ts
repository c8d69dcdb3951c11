import type { IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { Duplex } from "node:stream";

/**
 * Node's parser knows a fixed list of methods, and any token is one. This takes a connection from the parser that has
 * stopped at another, and shows a new parser the same request as a POST. The method has no say in a request's framing.
 */
export class UnusualMethod extends Duplex {
  readonly remoteAddress: string | undefined;
  readonly inner: Socket;
  #method: string | undefined;

  /** `packet` begins with the method. */
  constructor(socket: Socket, method: string, packet: Buffer) {
    super();
    this.remoteAddress = socket.remoteAddress;
    this.inner = socket;
    this.#method = method;
    this.push(Buffer.concat([Buffer.from("POST"), packet.subarray(method.length)]));
    socket.setTimeout(0).removeAllListeners("data").removeAllListeners("end");
    socket.on("data", (chunk) => this.push(chunk) || socket.pause());
    socket.on("end", () => this.push(null)).on("close", () => this.destroy());
  }

  /** The connection ends with this request, or the next would be wrapped once more. */
  restore(request: IncomingMessage, response: ServerResponse): void {
    request.method = this.#method ?? request.method;
    this.#method = undefined;
    response.shouldKeepAlive = false;
  }

  destroySoon(): void {
    this.end(() => this.destroy());
  }

  resetAndDestroy(): void {
    this.inner.resetAndDestroy();
  }

  override _read(): void {
    this.inner.resume();
  }

  override _write(chunk: Buffer, _encoding: string, done: (error?: Error | null) => void): void {
    this.inner.write(chunk, done);
  }

  override _final(done: () => void): void {
    this.inner.end(done);
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.inner.destroy();
    done(error);
  }
}
