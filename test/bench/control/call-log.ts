import { randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import { poll } from "../../../infra/platform/waiting.ts";
import { ConfigMap } from "../../../shared/api/kubernetes.ts";
import type { ClusterApi } from "../../../shared/ports/cluster.ts";

export interface Calls {
  reads: number;
  /** Refused ones and Events included. */
  writes: number;
  refused: number;
  events: number;
  /** By "verb resource", with the code of a refusal. */
  byKind: Record<string, number>;
}

/** One user's calls, as the API server's audit log has them. Watches and the Leases of elections are left out. */
export class CallLog {
  readonly #api: ClusterApi;
  readonly #file: string;
  readonly #user: string;
  #offset = 0;

  constructor(api: ClusterApi, file: string, user: string) {
    this.#api = api;
    this.#file = file;
    this.#user = user;
  }

  /** The calls since it was last asked. */
  async take(): Promise<Calls> {
    const calls = { reads: 0, writes: 0, refused: 0, events: 0, byKind: {} };
    // A call is logged after it is answered, so one of our own shows when the log has caught up.
    const marker = randomUUID();
    await this.#api.get(ConfigMap, "default", marker);
    if (!(await poll(30_000, () => this.#readUpTo(marker, calls)))) throw new Error("The audit log has stopped.");
    return calls;
  }

  async #readUpTo(marker: string, calls: Calls): Promise<boolean> {
    const input = createReadStream(this.#file, { start: this.#offset });
    try {
      for await (const line of createInterface({ input })) {
        // The last line may be half written.
        if (!line.endsWith("}}")) return false;
        this.#offset += Buffer.byteLength(line) + 1;
        if (line.includes(marker)) return true;
        if (line.includes(`"username":"${this.#user}"`)) count(calls, JSON.parse(line));
      }
      return false;
    } finally {
      input.destroy();
    }
  }
}

function count(calls: Calls, { verb, objectRef, responseStatus }): void {
  if (verb === "watch" || !objectRef || objectRef.resource === "leases") return;
  // The relay asks every few seconds whether a gateway's kind has been installed, whatever else happens.
  if (verb === "list" && responseStatus.code === 404) return;
  const read = verb === "get" || verb === "list";
  const refused = !read && responseStatus.code >= 400;
  calls[read ? "reads" : "writes"]++;
  if (refused) calls.refused++;
  if (!read && objectRef.resource === "events") calls.events++;
  const resource = [objectRef.resource, objectRef.apiGroup?.split(".")[0]].filter(Boolean).join(".");
  const kind = [verb, resource, objectRef.subresource, refused && responseStatus.code].filter(Boolean).join(" ");
  calls.byKind[kind] = (calls.byKind[kind] ?? 0) + 1;
}
