import { setTimeout as sleep } from "node:timers/promises";
import type { PodFacts } from "./facts.ts";
import type { Destination } from "./gate.ts";
import type { Network } from "./network.ts";

/** How long a probe of our own stands in for the kubelet's verdict. */
const VOUCHED_FOR_MS = 5000;
const SHUNNED_FOR_MS = 200;

/** One pod, as one replica sees it. */
export class Backend {
  /** This replica's requests on it. */
  open = 0;
  /** This replica's part of the pod's limit. */
  share = 0;
  shareRaisedAt = 0;
  /** As much of the share as the other replicas are known to have left free. */
  granted = 0;
  destination: Destination | undefined;
  #facts: PodFacts;
  readonly #network: Network;
  readonly #onChange: () => void;
  #vouched: NodeJS.Timeout | undefined;
  #shunned: NodeJS.Timeout | undefined;
  #probing = false;

  /** `onChange` is called when the pod becomes usable, or stops being so, other than by an update. */
  constructor(facts: PodFacts, network: Network, onChange: () => void) {
    this.#facts = facts;
    this.#network = network;
    this.#onChange = onChange;
    this.update(facts);
  }

  get facts(): PodFacts {
    return this.#facts;
  }

  /** It is not on its way out. */
  get staying(): boolean {
    return !this.#facts.deleted && !this.#facts.retiring;
  }

  get usable(): boolean {
    const well = this.#facts.ready || this.#vouched !== undefined;
    return well && this.staying && this.destination !== undefined && this.#shunned === undefined;
  }

  update(facts: PodFacts): void {
    this.#facts = facts;
    const { ip, port, checks } = facts;
    this.destination = ip && port ? { ...this.#network.locate(ip, port), replica: false } : undefined;
    if (!checks) this.#stopVouching();
  }

  /** After a connection to it failed. */
  shun(): void {
    this.#stopVouching();
    this.#shunned ??= setTimeout(() => {
      this.#shunned = undefined;
      this.#onChange();
    }, SHUNNED_FOR_MS).unref();
  }

  /** Runs the readiness probes of a starting pod for as long as it is `needed`, less often as time passes. */
  async probeWhile(needed: () => boolean): Promise<void> {
    if (this.#probing) return;
    this.#probing = true;
    for (const began = performance.now(); needed() && this.staying && !this.#vouched; ) {
      const { ip, checks } = this.#facts;
      if (!ip || !checks) break;
      const results = await Promise.all(checks.map((check) => this.#network.probe(ip, check)));
      if (results.every(Boolean) && this.#facts.checks) this.#vouch();
      else await sleep(Math.min(10 + (performance.now() - began) / 20, 1000), undefined, { ref: false });
    }
    this.#probing = false;
  }

  #vouch(): void {
    this.#vouched = setTimeout(() => {
      this.#vouched = undefined;
      this.#onChange();
    }, VOUCHED_FOR_MS).unref();
    this.#onChange();
  }

  #stopVouching(): void {
    clearTimeout(this.#vouched);
    this.#vouched = undefined;
  }
}
