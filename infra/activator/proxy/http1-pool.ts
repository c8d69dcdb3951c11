import { Agent, type ClientRequestArgs } from "node:http";
import type { Socket } from "node:net";
import { connectPromptly } from "./connect.ts";
import { POOL_IDLE_MS } from "./limits.ts";

export class Http1Pool extends Agent {
  constructor() {
    super({ keepAlive: true, timeout: POOL_IDLE_MS, maxFreeSockets: Number.POSITIVE_INFINITY });
  }

  override createConnection({ host, port }: ClientRequestArgs): Socket {
    return connectPromptly(String(host), Number(port));
  }
}
