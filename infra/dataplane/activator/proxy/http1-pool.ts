import { Agent, type ClientRequest, type ClientRequestArgs } from "node:http";
import type { Socket } from "node:net";
import type { Destination } from "../gate.ts";
import { connectPromptly } from "./connect.ts";
import { POOL_IDLE_MS } from "./limits.ts";
import { PodSocket } from "./pod-socket.ts";

const DISTRUSTED_FOR_MS = 600_000;

type Address = Pick<Destination, "host" | "port">;

export class Http1Pool extends Agent {
  /** Destinations that close kept connections without saying so. */
  readonly #distrusted = new Set<string>();

  constructor() {
    super({ keepAlive: true, timeout: POOL_IDLE_MS, maxFreeSockets: Number.POSITIVE_INFINITY });
  }

  override createConnection({ host, port }: ClientRequestArgs): Socket {
    const address = { host: String(host), port: Number(port) };
    return connectPromptly(new PodSocket(() => this.distrust(address)), address.host, address.port);
  }

  override keepSocketAlive(socket: PodSocket): unknown {
    socket.rest();
    // Node's types say void, but this says whether the socket is kept.
    return super.keepSocketAlive(socket);
  }

  override reuseSocket(socket: PodSocket, request: ClientRequest): void {
    socket.expectAnswer();
    super.reuseSocket(socket, request);
  }

  distrust({ host, port }: Address): void {
    const name = this.getName({ host, port });
    if (this.#distrusted.has(name)) return;
    this.#distrusted.add(name);
    setTimeout(() => this.#distrusted.delete(name), DISTRUSTED_FOR_MS).unref();
  }

  /** Before a request that cannot be sent again: it gets a new connection if a kept one might close under it. */
  takeNoRisk({ host, port }: Address): void {
    if (this.#distrusted.size === 0) return;
    const name = this.getName({ host, port });
    if (this.#distrusted.has(name)) for (const socket of this.freeSockets[name] ?? []) socket.destroy();
  }
}
