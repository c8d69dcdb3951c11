import type { QueuedFunctionName } from "../../shared/api/kinds.ts";
import type { Key } from "../../shared/events/keys.ts";
import type { QueuedFunction } from "../../shared/reconcile/function.ts";
import { Pass } from "../../shared/reconcile/pass.ts";
import { ApiError } from "../../shared/util/errors.ts";
import { SILENT } from "../../shared/util/log.ts";
import type { Snapshot } from "./snapshot.ts";

/** The functions whose passes a sweep may try out. */
export type Triable = Partial<Record<QueuedFunctionName, QueuedFunction>>;

/** Well within a function's timeout. A sweep that ran into that would wake nothing. */
const TRIALS_MS = 60_000;

/** The keys that deserve a real pass. It goes one namespace at a time, and so holds only that one's children. */
export async function notAtRest(sweep: Pass, snapshot: Snapshot, triable: Triable, keys: Key[]): Promise<Key[]> {
  const inOrder = keys.toSorted((a, b) => Number(a.namespace > b.namespace) - Number(a.namespace < b.namespace));
  const restless: Key[] = [];
  const end = sweep.now() + TRIALS_MS;
  for (const [index, key] of inOrder.entries()) {
    const target = sweep.now() < end ? triable[key.kind] : undefined;
    if (!target || !(await isAtRest(sweep, snapshot, target, key))) restless.push(key);
    if (inOrder[index + 1]?.namespace !== key.namespace) snapshot.forget(key.namespace);
    await sweep.giveWay?.();
  }
  return restless;
}

/**
 * Whether a pass over the key would do nothing at all: no write, no timer, no failure. It is tried on the snapshot.
 * The lists there are of different moments, but whatever changed between them has an event of its own.
 */
async function isAtRest(sweep: Pass, snapshot: Snapshot, target: QueuedFunction, key: Key): Promise<boolean> {
  // A flag as well as an error, since a reconciler may catch that.
  let stirred = false;
  const stir = (): never => {
    stirred = true;
    throw new ApiError(409, "Conflict", "this takes a real pass");
  };
  const refuse = async (): Promise<never> => stir();
  const api = { ...snapshot.reader(stir), create: refuse, update: refuse, updateStatus: refuse, delete: refuse };
  const registry = sweep.registry && { digestOf: refuse };
  const trial = new Pass({ api, profile: sweep.profile, registry }, target.name, sweep.now, SILENT);
  await target.run(trial, key).catch(() => {
    stirred = true;
  });
  return !stirred && !Number.isFinite(trial.timer);
}
