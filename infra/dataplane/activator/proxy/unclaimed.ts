import type { Socket } from "node:net";

const SWEEP_MS = 250;
/** The objects that stand for a connection. */
const CONNECTION_BYTES = 8 * 1024;

/** Connections with no request that a Revision answers for. Past a size together, those that have sent most are closed. */
export class Unclaimed {
  /** How many of each one's bytes do not count. */
  readonly #marks = new Map<Socket, number>();
  readonly #timer: NodeJS.Timeout;

  constructor(size: number) {
    this.#timer = setInterval(() => this.#sweep(size), SWEEP_MS).unref();
  }

  /** One that has served a request counts only for what it has read since, so that a gateway's pool is left alone. */
  add(connection: Socket, hasServed = false): void {
    this.#marks.set(connection, hasServed ? connection.bytesRead : -CONNECTION_BYTES);
  }

  delete(connection: Socket): void {
    this.#marks.delete(connection);
  }

  close(): void {
    clearInterval(this.#timer);
  }

  #sweep(size: number): void {
    const all = [...this.#marks].map(([connection, mark]) => ({ connection, bytes: connection.bytesRead - mark }));
    let total = all.reduce((sum, { bytes }) => sum + bytes, 0);
    if (total <= size) return;
    for (const { connection, bytes } of all.sort((a, b) => b.bytes - a.bytes)) {
      if (total <= size) return;
      total -= bytes;
      this.#marks.delete(connection);
      connection.destroy();
    }
  }
}
