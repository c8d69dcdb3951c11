// When a failed Revision gets pods again. Nothing watches what it may be missing, so it is simply tried.

import { z } from "zod";
import { type Conditions, conditionOf, READY } from "../../shared/api/conditions.ts";
import { ANNOTATION, timestamp } from "../../shared/api/metadata.ts";
import type { Revision } from "../../shared/api/serving.ts";
import type { Pass } from "../../shared/reconcile/pass.ts";
import type { Draft } from "../../shared/reconcile/reconciler.ts";
import { routingState, routingStateSince } from "../../shared/serving/revisions.ts";
import { doubled } from "../../shared/util/back-off.ts";
import { omitKeys, parseJson, unlessEmpty } from "../../shared/util/json.ts";
import type { PodProgress } from "./progress.ts";
import type { Succession } from "./succession.ts";

/** In a Revision's status. */
const RETRIES = "knap.dev/retries";
const MOST_RETRIES = 10;
const FIRST_DELAY_MS = 60_000;
const LONGEST_DELAY_MS = 3_600_000;

const retries = z.object({
  /** Those that nobody asked for, since the last one that somebody did. */
  count: z.int().min(0).optional(),
  began: z.iso.datetime().optional(),
  /** The last request by hand that was acted on. */
  request: z.string().optional(),
});
type Retries = z.infer<typeof retries>;

function retriesOf({ status }: Revision): Retries {
  return retries.safeParse(parseJson(status?.annotations?.[RETRIES] ?? "{}")).data ?? {};
}

/** When the last retry began; 0 if there has been none since a pod was last ready. */
export function retriedAt(revision: Revision): number {
  return Date.parse(retriesOf(revision).began ?? "") || 0;
}

export function isRetryRequested(revision: Revision): boolean {
  const request = revision.metadata.annotations?.[ANNOTATION.retry];
  return request !== undefined && request !== retriesOf(revision).request;
}

/** Records a retry that is due. The event of that write brings the pass that asks for pods. */
export function planRetry(
  pass: Pass,
  revision: Revision,
  { status, conditions }: Draft<Revision>,
  progress: PodProgress,
  succession: Succession | undefined,
): void {
  const request = revision.metadata.annotations?.[ANNOTATION.retry];
  const text = JSON.stringify({ ...nextRecord(pass, revision, conditions, progress, succession), request });
  const others = omitKeys(status.annotations, (key) => key === RETRIES);
  status.annotations = unlessEmpty(text === "{}" ? others : { ...others, [RETRIES]: text });
}

function nextRecord(
  pass: Pass,
  revision: Revision,
  conditions: Conditions,
  progress: PodProgress,
  succession: Succession | undefined,
): Retries {
  if (progress.started && progress.ready > 0) return {};
  const stored = retriesOf(revision);
  const beginning = (count: number): Retries => ({ count, began: timestamp(pass.now()) });
  if (isRetryRequested(revision) && succession?.latest) return beginning(0);

  const stillHasPods = progress.retrying || (progress.started && progress.wanted > 0);
  if (conditions.get(READY).status !== "False" || stillHasPods) return stored;
  if (progress.started && isRolledBackTo(revision)) return beginning(0);
  const { count = 0 } = stored;
  if (!succession?.latest || count >= MOST_RETRIES) return stored;

  const ended = progress.started ? Date.parse(conditions.since("Active", pass.now())) : progress.deadline;
  const due = ended + doubled(FIRST_DELAY_MS, count, LONGEST_DELAY_MS);
  if (pass.now() >= due) return beginning(count + 1);
  pass.wakeAt(due);
  return stored;
}

/** A Route has come to name it since it failed. No request will start a pod, since the Route waits for Ready. */
function isRolledBackTo(revision: Revision): boolean {
  const failedAt = Date.parse(conditionOf(revision)?.lastTransitionTime ?? "");
  return routingState(revision) === "active" && routingStateSince(revision) > Math.max(failedAt, retriedAt(revision));
}
