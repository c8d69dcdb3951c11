import { GATEWAY_LAG_MS } from "./departure.ts";
import type { PodFacts } from "./facts.ts";
import type { Network } from "./network.ts";
import type { Tally } from "./tally.ts";

/** Lets a deleted pod go although something other than a request, such as a scraper, keeps a connection to it open. */
export class Releases {
  readonly #network: Pick<Network, "release">;
  #deletedSince = new Map<string, number>();

  constructor(network: Pick<Network, "release">) {
    this.#network = network;
  }

  /** For a round in which every replica has reported. */
  review(deleted: PodFacts[], tally: Pick<Tally, "isDrained">, now: number): void {
    const since = new Map<string, number>();
    for (const { uid, ip } of deleted) {
      const time = this.#deletedSince.get(uid) ?? now;
      // Most pods go by themselves before then, and the others are told no more often.
      const due = ip && now - time >= GATEWAY_LAG_MS && tally.isDrained(uid);
      if (due) void this.#network.release(ip, uid);
      since.set(uid, due ? now : time);
    }
    this.#deletedSince = since;
  }
}
