import { totalmem } from "node:os";
import { revisionKey } from "../facts.ts";
import type { RevisionName } from "../gate.ts";
import { addTo, isFairShare } from "../shares.ts";

const WITHOUT_LIMIT = 2 ** 30;

/** Each use has its own budget, so that running out of one leaves the others as they are. */
export interface Memory {
  limit: number;
  waiting: Budget;
  inFlight: Budget;
  /** Copies of bodies, in case they must be sent again. */
  replay: Budget;
}

/** For connections that have yet to send a whole head. */
export const UNCLAIMED_SHARE = 0.05;

/** Shares out a memory limit. The rest is for the reconcilers and the garbage collector. */
export function memoryWithin(limit: number): Memory {
  return {
    limit,
    waiting: new Budget(limit * 0.2),
    inFlight: new Budget(limit * 0.35),
    replay: new Budget(limit * 0.05),
  };
}

export function containerLimit(): number {
  const limit = process.constrainedMemory();
  return limit && limit < totalmem() ? limit : WITHOUT_LIMIT;
}

/** Bytes, shared fairly among namespaces and their Revisions. */
export class Budget {
  used = 0;
  readonly #size: number;
  /** By namespace, and by Revision. */
  readonly #held = new Map<string, number>();

  constructor(size: number) {
    this.#size = size;
  }

  /** Says whether the Revision is then within its share. */
  add(revision: RevisionName, bytes: number): boolean {
    this.used += bytes;
    const [own, inNamespace] = [
      addTo(this.#held, revisionKey(revision), bytes),
      addTo(this.#held, revision.namespace, bytes),
    ];
    return isFairShare(own, inNamespace, this.#size - this.used);
  }
}

/** What one request holds, of one budget at a time. */
export class Holding {
  readonly #revision: RevisionName;
  #budget: Budget | undefined;
  #bytes = 0;

  constructor(revision: RevisionName) {
    this.#revision = revision;
  }

  /** Says whether there is room. There always is for less. */
  set(budget: Budget, bytes: number): boolean {
    if (budget !== this.#budget) this.release();
    const more = bytes - this.#bytes;
    this.#budget = budget;
    this.#bytes = bytes;
    return more === 0 || budget.add(this.#revision, more) || more < 0;
  }

  release(): void {
    if (this.#bytes > 0) this.#budget?.add(this.#revision, -this.#bytes);
    this.#bytes = 0;
  }
}
