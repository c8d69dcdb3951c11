// The brake on write loops. A write that only repeats an earlier one is counted, and after a few it has to wait.

import { conditionOf, failed, isObserved, type Verdict } from "../api/conditions.ts";
import type { Kind, KnativeResource, Resource } from "../api/schema.ts";
import { doubled } from "../util/back-off.ts";
import { canonicalJson, differences, isRecord, unlessEmpty } from "../util/json.ts";
import { type Contest, ledgerOf } from "./ledger.ts";

/** An informational condition, present only during a loop. Each owner repeats its children's. */
export const SETTLED = "WritesSettled";
export const STATUS = "status";

const FREE_REPEATS = 5;
const FIRST_HOLD_MS = 5000;
const LONGEST_HOLD_MS = 10 * 60_000;
/** A contest is over when no repeat is needed for this long after its hold. */
const QUIET_MS = 60_000;
const MOST_WISHES = 32;
const MOST_FIELDS = 5;

export interface Write extends Pick<Contest, "wish" | "fields" | "harmless"> {
  subject: string;
  /** Whether this very thing has been written before. */
  repeat: boolean;
}

interface Clock {
  now(): number;
  wakeAt(time: number): void;
}

/** What one pass knows of its object's earlier writes, and adds to that. */
export class Brake {
  /** Whether the ledger is worth a status write of its own. Otherwise it rides on the next. */
  mustBeStored = false;
  /** The owner's conditions that cannot be True while a write is held. */
  readonly unmet = new Map<string, string>();
  readonly #clock: Clock;
  readonly #owner: KnativeResource | undefined;
  readonly #earlier: Map<string, string>;
  readonly #wishes = new Map<string, string>();
  readonly #contests: Map<string, Contest>;
  #inherited: string | undefined;

  constructor(clock: Clock, owner?: KnativeResource) {
    const { wishes = {}, contests = {} } = ledgerOf(owner) ?? {};
    this.#clock = clock;
    this.#owner = owner;
    this.#earlier = new Map(Object.entries(wishes));
    this.#contests = new Map(Object.entries(contests).filter(([, contest]) => isOpen(contest, clock.now())));
  }

  lastWish(subject: string): string | undefined {
    return this.#earlier.get(subject);
  }

  /** Notes that the subject is as wished. */
  found(subject: string, wish: string): void {
    this.#wishes.set(subject, wish);
  }

  /** The reason for which the write must wait, if it must. A timer is then set, so the work is never dropped. */
  hold(write: Omit<Write, "fields">, condition?: string): string | undefined {
    const contest = this.#contests.get(write.subject);
    if (!contest || !this.#counts(write) || contest.wish !== write.wish) return undefined;
    if (this.#clock.now() >= heldUntil(contest)) return undefined;
    this.#clock.wakeAt(heldUntil(contest));
    const account = this.#account(write.subject, contest);
    if (condition && !contest.harmless) this.unmet.set(condition, account);
    return account;
  }

  /** Call it once the write has succeeded: one that fails has its own back-off. */
  wrote(write: Write): void {
    const { subject, wish, fields, harmless } = write;
    this.found(subject, wish);
    const contest = this.#contests.get(subject);
    // During a contest every wish is stored, so that going back to an earlier one is never taken for a repeat.
    this.mustBeStored ||= contest !== undefined || this.#counts(write);
    if (!this.#counts(write)) return;
    const [count, at] = [(contest?.count ?? 0) + 1, this.#clock.now()];
    this.#contests.set(subject, { count, at, wish, fields: fields.slice(0, MOST_FIELDS), harmless });
  }

  /** For some fields of an object that is not a child. Without `perform`, they are as wished already. */
  async keep(subject: string, fields: string[], wish: string, perform?: () => Promise<unknown>): Promise<void> {
    if (!perform) return this.found(subject, wish);
    const write = { subject, wish, fields, repeat: this.lastWish(subject) === wish };
    if (this.hold(write)) return;
    await perform();
    this.wrote(write);
  }

  /** Takes up a contest whose record was kept elsewhere. */
  resume(subject: string, contest: Contest): void {
    this.#contests.set(subject, contest);
  }

  inherit(child: KnativeResource): void {
    this.#inherited ??= conditionOf(child, SETTLED)?.message;
  }

  /** The condition to show, if any. Sets the timer that will clear it. */
  report(): Verdict | undefined {
    const braked = [...this.#contests].filter(([, { count }]) => count >= FREE_REPEATS);
    for (const [, contest] of braked) this.#clock.wakeAt(heldUntil(contest) + QUIET_MS);
    const [own] = braked.map(([subject, contest]) => this.#account(subject, contest)).sort();
    const message = own ?? this.#inherited;
    return message ? failed("WriteLoop", message) : undefined;
  }

  toLedger(): string {
    const unseen = [...this.#earlier].filter(([subject]) => !this.#wishes.has(subject));
    // The status is noted last, and must not be crowded out.
    const wishes = [...[...this.#wishes].reverse(), ...unseen].slice(0, MOST_WISHES);
    return canonicalJson({
      wishes: Object.fromEntries(wishes),
      contests: unlessEmpty(Object.fromEntries(this.#contests)),
    });
  }

  /** What follows from a new generation is a user's change, whatever has happened before. */
  #counts({ subject, repeat }: Pick<Write, "subject" | "repeat">): boolean {
    return repeat && this.#owner !== undefined && (subject === STATUS || isObserved(this.#owner));
  }

  /** It has no count and no time in it, since each change would be a write on every owner above. */
  #account(subject: string, { fields }: Contest): string {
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

function heldUntil({ count, at }: Contest): number {
  return count < FREE_REPEATS ? at : at + doubled(FIRST_HOLD_MS, count - FREE_REPEATS, LONGEST_HOLD_MS);
}

/** A time far ahead is damage, and must not hold a write for ever. */
function isOpen(contest: Contest, now: number): boolean {
  return contest.at <= now + QUIET_MS && now < heldUntil(contest) + QUIET_MS;
}
