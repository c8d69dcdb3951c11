import type { Sample } from "../../../shared/serving/scaling/decider.ts";
import type { Load, Report } from "./report.ts";

/** Long enough for a Lease to run out, and the next leader to start. */
const ORPHANED_FOR_MS = 60_000;

/** Adds up the replicas' reports. */
export class Tally {
  readonly #latest = new Map<string, Report>();
  #gathered = new Map<string, Omit<Load, "open">>();
  /** What the last replica to go had in use, which no other may have seen. */
  #orphaned: { keys: string[]; ageMs: number } | undefined;

  /** By replica. */
  get reports(): ReadonlyMap<string, Report> {
    return this.#latest;
  }

  add(replica: string, report: Report): void {
    const previous = this.#latest.get(replica);
    this.#latest.set(replica, report);
    // A first report's totals may reach back a long way.
    if (!previous) return;
    for (const [key, { requests, busyMs }] of Object.entries(report.loads)) {
      const before = previous.loads[key];
      const base = before && before.requests <= requests && before.busyMs <= busyMs ? before : undefined;
      const sum = this.#gathered.get(key) ?? { requests: 0, busyMs: 0 };
      sum.requests += requests - (base?.requests ?? 0);
      sum.busyMs += busyMs - (base?.busyMs ?? 0);
      this.#gathered.set(key, sum);
    }
  }

  keepOnly(replicas: string[]): void {
    const gone = [...this.#latest].filter(([replica]) => !replicas.includes(replica));
    for (const [replica] of gone) this.#latest.delete(replica);
    if (gone.length > 0) this.#orphaned = { keys: gone.flatMap(([, { loads }]) => Object.keys(loads)), ageMs: 0 };
  }

  /** The averages since the last call, which was `elapsedMs` ago. */
  take(elapsedMs: number): Map<string, Sample> {
    const gathered = [...this.#gathered];
    this.#gathered = new Map();
    if (this.#orphaned) this.#orphaned.ageMs += elapsedMs;
    return new Map(
      gathered.map(([key, { requests, busyMs }]) => [
        key,
        { concurrency: busyMs / elapsedMs, rps: (requests * 1000) / elapsedMs },
      ]),
    );
  }

  open(key: string): number {
    let open = 0;
    for (const { loads } of this.#latest.values()) open += loads[key]?.open ?? 0;
    return open;
  }

  /** The Revisions that had a request lately, or before their replica went. */
  recent(): Set<string> {
    const reported = [...this.#latest.values()].flatMap(({ loads }) => Object.keys(loads));
    const orphaned = this.#orphaned && this.#orphaned.ageMs < ORPHANED_FOR_MS ? this.#orphaned.keys : [];
    return new Set([...reported, ...orphaned]);
  }

  isRecent(key: string): boolean {
    return [...this.#latest.values()].some(({ loads }) => loads[key]);
  }

  /** The Revisions that have a request open somewhere. */
  busy(): Set<string> {
    const loads = [...this.#latest.values()].flatMap(({ loads }) => Object.entries(loads));
    return new Set(loads.filter(([, { open }]) => open > 0).map(([key]) => key));
  }

  isDrained(podUid: string): boolean {
    return [...this.#latest.values()].every(({ drained }) => drained.includes(podUid));
  }
}
