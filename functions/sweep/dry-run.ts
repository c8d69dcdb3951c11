import type { QueuedFunctionName } from "../../shared/api/kinds.ts";
import type { Key } from "../../shared/events/keys.ts";
import type { QueuedFunction } from "../../shared/reconcile/function.ts";
import { Pass } from "../../shared/reconcile/pass.ts";
import { ApiError } from "../../shared/util/errors.ts";
import { SILENT } from "../../shared/util/log.ts";
import type { ListCache } from "./list-cache.ts";

/** The functions whose passes a sweep may try out. */
export type DryRunnable = Partial<Record<QueuedFunctionName, QueuedFunction>>;

/** Well within a function's timeout. A sweep that ran into that would wake nothing. */
const DRY_RUNS_MS = 60_000;

/** The keys that deserve a real pass. It goes one namespace at a time, and so holds only that one's children. */
export async function notAtRest(
  sweep: Pass,
  snapshot: ListCache,
  dryRunnable: DryRunnable,
  keys: Key[],
): Promise<Key[]> {
  const inOrder = keys.toSorted((a, b) => Number(a.namespace > b.namespace) - Number(a.namespace < b.namespace));
  const restless: Key[] = [];
  const end = sweep.now() + DRY_RUNS_MS;
  for (const [index, key] of inOrder.entries()) {
    const target = sweep.now() < end ? dryRunnable[key.kind] : undefined;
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
async function isAtRest(sweep: Pass, snapshot: ListCache, target: QueuedFunction, key: Key): Promise<boolean> {
  // A flag as well as an error, since a reconciler may catch that.
  let stirred = false;
  const stir = (): never => {
    stirred = true;
    throw new ApiError(409, "Conflict", "this takes a real pass");
  };
  const refuse = async (): Promise<never> => stir();
  const api = { ...snapshot.reader(stir), create: refuse, update: refuse, updateStatus: refuse, delete: refuse };
  const registry = sweep.registry && { digestOf: refuse };
  const dryRun = new Pass({ api, profile: sweep.profile, registry }, target.name, sweep.now, SILENT);
  await target.run(dryRun, key).catch(() => {
    stirred = true;
  });
  return !stirred && !Number.isFinite(dryRun.timer);
}
