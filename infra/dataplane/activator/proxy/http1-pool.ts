import type { Destination } from "../gate.ts";
import { POOL_IDLE_MS } from "./limits.ts";
import { type Keeper, PodConnection } from "./pod-connection.ts";

const DISTRUSTED_FOR_MS = 600_000;
const SWEEP_MS = POOL_IDLE_MS / 4;

/** The connections to one address. */
class Line implements Keeper {
  /** Idle or not. */
  readonly open = new Set<PodConnection>();
  /** The one that rested last is last. */
  readonly #idle: PodConnection[] = [];
  #distrustedUntil = 0;

  keep(connection: PodConnection): void {
    this.#idle.push(connection);
  }

  distrust(): void {
    this.#distrustedUntil = performance.now() + DISTRUSTED_FOR_MS;
  }

  take({ host, port }: Destination, repeatable: boolean, now: number): PodConnection {
    // A server that takes one connection at a time would wait for the idle ones.
    if (!repeatable && now < this.#distrustedUntil) for (const idle of this.#idle.splice(0)) idle.discard();
    for (let idle = this.#idle.pop(); idle; idle = this.#idle.pop()) {
      if (isFit(idle, now)) return idle;
      idle.close();
    }
    const connection = new PodConnection(host, port, this);
    this.open.add(connection);
    connection.socket.on("close", () => this.open.delete(connection));
    return connection;
  }

  /** Says whether anything is left to remember. */
  sweep(now: number): boolean {
    const stale = this.#idle.findLastIndex(({ restedAt }) => now - restedAt >= POOL_IDLE_MS) + 1;
    for (const idle of this.#idle.splice(0, stale)) idle.close();
    return this.open.size > 0 || now < this.#distrustedUntil;
  }
}

function isFit({ socket, restedAt }: PodConnection, now: number): boolean {
  return !socket.destroyed && now - restedAt < POOL_IDLE_MS;
}

export class Http1Pool {
  /** By `host:port`. */
  readonly #lines = new Map<string, Line>();
  readonly #timer = setInterval(() => this.#sweep(), SWEEP_MS).unref();

  /** A request that is not `repeatable` gets a new connection if a kept one might close under it. */
  take(destination: Destination, repeatable: boolean): PodConnection {
    const address = `${destination.host}:${destination.port}`;
    let line = this.#lines.get(address);
    if (!line) {
      line = new Line();
      this.#lines.set(address, line);
    }
    return line.take(destination, repeatable, performance.now());
  }

  destroy(): void {
    clearInterval(this.#timer);
    for (const { open } of this.#lines.values()) for (const { socket } of open) socket.destroy();
  }

  #sweep(): void {
    const now = performance.now();
    for (const [address, line] of this.#lines) if (!line.sweep(now)) this.#lines.delete(address);
  }
}
