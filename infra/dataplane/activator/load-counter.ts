import type { Load } from "./report.ts";

/** Far longer than a replica may go without reading a report before it is struck off. */
const REPORTED_FOR_MS = 30_000;

/** Counts one Revision's requests on one replica. */
export class LoadCounter {
  #load: Load = { requests: 0, busyMs: 0, open: 0 };
  #countedTo = 0;
  #lastBusy = Number.NEGATIVE_INFINITY;

  /** `requests` and `open` are changes. */
  count(requests: number, open: number): void {
    this.#advance();
    this.#lastBusy = this.#countedTo;
    this.#load.requests += requests;
    this.#load.open += open;
  }

  /** Undefined after a long rest, which also starts the totals again. */
  read(): Load | undefined {
    this.#advance();
    if (this.#load.open > 0 || this.#countedTo - this.#lastBusy < REPORTED_FOR_MS) return { ...this.#load };
    this.#load.requests = 0;
    this.#load.busyMs = 0;
    return undefined;
  }

  #advance(): void {
    const now = performance.now();
    this.#load.busyMs += this.#load.open * (now - this.#countedTo);
    this.#countedTo = now;
  }
}
