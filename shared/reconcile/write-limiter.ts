// The write-loop limiter. A write that only repeats an earlier one is counted, and after a few it has to wait.

import { conditionOf, failed, isObserved, type Verdict } from "../api/conditions.ts";
import type { Kind, KnativeResource, Resource } from "../api/schema.ts";
import { doubled } from "../util/back-off.ts";
import { differences, isRecord } from "../util/json.ts";
import { formatWriteHistory, type WriteConflict, writeHistoryOf } from "./write-history.ts";

/** An informational condition, present only during a loop. Each owner repeats its children's. */
export const SETTLED = "WritesSettled";
export const STATUS = "status";

const FREE_REPEATS = 5;
const FIRST_HOLD_MS = 5000;
const LONGEST_HOLD_MS = 10 * 60_000;
/** A conflict is over when no repeat is needed for this long after its hold. */
const QUIET_MS = 60_000;
const MOST_HASHES = 32;
const MOST_FIELDS = 5;

export interface Write extends Pick<WriteConflict, "desiredHash" | "fields" | "harmless"> {
  subject: string;
  /** Whether this very thing has been written before. */
  repeat: boolean;
}

interface Clock {
  now(): number;
  wakeAt(time: number): void;
}

/** What one pass knows of its object's earlier writes, and adds to that. */
export class WriteLimiter {
  /** Whether the history is worth a status write of its own. Otherwise it rides on the next. */
  mustBeStored = false;
  /** The owner's conditions that cannot be True while a write is held. */
  readonly unmet = new Map<string, string>();
  readonly #clock: Clock;
  readonly #owner: KnativeResource | undefined;
  readonly #earlier: Map<string, string>;
  readonly #desiredHashes = new Map<string, string>();
  readonly #conflicts: Map<string, WriteConflict>;
  #inherited: string | undefined;

  constructor(clock: Clock, owner?: KnativeResource) {
    const { desiredHashes = {}, conflicts = {} } = writeHistoryOf(owner) ?? {};
    this.#clock = clock;
    this.#owner = owner;
    this.#earlier = new Map(Object.entries(desiredHashes));
    this.#conflicts = new Map(Object.entries(conflicts).filter(([, conflict]) => isOpen(conflict, clock.now())));
  }

  lastDesiredHash(subject: string): string | undefined {
    return this.#earlier.get(subject);
  }

  /** Notes that the subject is as desired. */
  found(subject: string, desiredHash: string): void {
    this.#desiredHashes.set(subject, desiredHash);
  }

  /** The reason for which the write must wait, if it must. A timer is then set, so the work is never dropped. */
  hold(write: Omit<Write, "fields">, condition?: string): string | undefined {
    const conflict = this.#conflicts.get(write.subject);
    if (!conflict || !this.#counts(write) || conflict.desiredHash !== write.desiredHash) return undefined;
    if (this.#clock.now() >= heldUntil(conflict)) return undefined;
    this.#clock.wakeAt(heldUntil(conflict));
    const account = this.#account(write.subject, conflict);
    if (condition && !conflict.harmless) this.unmet.set(condition, account);
    return account;
  }

  /** Call it once the write has succeeded: one that fails has its own back-off. */
  wrote(write: Write): void {
    const { subject, desiredHash, fields, harmless } = write;
    this.found(subject, desiredHash);
    const conflict = this.#conflicts.get(subject);
    // During a conflict every desired hash is stored, so that going back to an earlier one is never taken for a repeat.
    this.mustBeStored ||= conflict !== undefined || this.#counts(write);
    if (!this.#counts(write)) return;
    const [count, at] = [(conflict?.count ?? 0) + 1, this.#clock.now()];
    this.#conflicts.set(subject, { count, at, desiredHash, fields: fields.slice(0, MOST_FIELDS), harmless });
  }

  /** Takes up a conflict whose record was kept elsewhere. */
  resume(subject: string, conflict: WriteConflict): void {
    this.#conflicts.set(subject, conflict);
  }

  inherit(child: KnativeResource): void {
    this.#inherited ??= conditionOf(child, SETTLED)?.message;
  }

  /** The condition to show, if any. Sets the timer that will clear it. */
  report(): Verdict | undefined {
    const limited = [...this.#conflicts].filter(([, { count }]) => count >= FREE_REPEATS);
    for (const [, conflict] of limited) this.#clock.wakeAt(heldUntil(conflict) + QUIET_MS);
    const [own] = limited.map(([subject, conflict]) => this.#account(subject, conflict)).sort();
    const message = own ?? this.#inherited;
    return message ? failed("WriteLoop", message) : undefined;
  }

  toHistory(): string {
    const unseen = [...this.#earlier].filter(([subject]) => !this.#desiredHashes.has(subject));
    // The status is noted last, and must not be crowded out.
    const desiredHashes = [...[...this.#desiredHashes].reverse(), ...unseen].slice(0, MOST_HASHES);
    return formatWriteHistory({
      desiredHashes: Object.fromEntries(desiredHashes),
      conflicts: Object.fromEntries(this.#conflicts),
    });
  }

  /** What follows from a new generation is a user's change, whatever has happened before. */
  #counts({ subject, repeat }: Pick<Write, "subject" | "repeat">): boolean {
    return repeat && this.#owner !== undefined && (subject === STATUS || isObserved(this.#owner));
  }

  /** It has no count and no time in it, since each change would be a write on every owner above. */
  #account(subject: string, { fields }: WriteConflict): string {
    const [kind, name] = subject === STATUS ? [this.#owner?.kind, this.#owner?.metadata.name] : subject.split("/");
    const deed = fields.length > 0 ? `changing ${fields.join(", ")} of` : "deleting";
    return `Another controller or a webhook keeps ${deed} ${kind} "${name}", so knap waits ever longer before it writes again.`;
  }
}

export function subjectOf({ kind }: Kind, { metadata }: Resource): string {
  return `${kind}/${metadata.name}`;
}

/** The paths at which two values differ, followed into lists of the same length. */
export function changedFields(wanted: unknown, actual: unknown, prefix = ""): string[] {
  return differences(wanted, actual).flatMap(({ path, value }) => {
    const field = [prefix, ...path].filter(Boolean).join(".");
    const items = path.reduce<unknown>((node, step) => (isRecord(node) ? node[step] : undefined), wanted);
    if (!Array.isArray(items) || !Array.isArray(value) || items.length !== value.length) return field;
    return items.flatMap((item, index) => changedFields(item, value[index], `${field}[${index}]`));
  });
}

function heldUntil({ count, at }: WriteConflict): number {
  return count < FREE_REPEATS ? at : at + doubled(FIRST_HOLD_MS, count - FREE_REPEATS, LONGEST_HOLD_MS);
}

/** A time far ahead is damage, and must not hold a write for ever. */
function isOpen(conflict: WriteConflict, now: number): boolean {
  return conflict.at <= now + QUIET_MS && now < heldUntil(conflict) + QUIET_MS;
}
