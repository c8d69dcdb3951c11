// Where a Revision's pods stand. The autoscaler's demand and the conditions both follow from it.

import type { Conditions } from "../../shared/api/conditions.ts";
import type { PodAutoscaler } from "../../shared/api/internal.ts";
import { ANNOTATION } from "../../shared/api/metadata.ts";
import { hasReason, type Reason } from "../../shared/api/reasons.ts";
import type { Revision } from "../../shared/api/serving.ts";
import type { Pass } from "../../shared/reconcile/pass.ts";
import type { Diagnosis } from "../../shared/serving/diagnosis.ts";
import { routingState, routingStateSince } from "../../shared/serving/revisions.ts";
import type { PodProgress } from "./progress.ts";
import { isRetryRequested } from "./retries.ts";
import { type Succession, successionOf } from "./succession.ts";

/** A failure counts once it is in the stored status, so that its cause is on record before the pods are removed. */
export type RevisionPhase =
  /** It has not reached its initial scale yet. */
  | "Starting"
  /** It has reached its initial scale. It may have scaled to zero since. */
  | "Running"
  /** Its pods have failed, and are still there. */
  | "Failing"
  /** Its pods have failed, and new ones are being tried. */
  | "Retrying"
  /** Its pods have failed, and are gone. */
  | "Failed"
  /** It was replaced before it started or failed, and no Route names it. */
  | "Abandoned";

export interface Observation {
  phase: RevisionPhase;
  progress: PodProgress;
  diagnosis: Diagnosis;
  /** It costs a read, so a Revision that is doing well has none. */
  succession: Succession | undefined;
}

/** Reasons that are about the Revision's children rather than its pods, and end as soon as the children are in place. */
export const CHILD_FAILURES: Reason[] = ["NotOwned", "CreationFailed", "UpdateFailed"];

export function podsHaveFailed(conditions: Conditions): boolean {
  return [conditions.get("ResourcesAvailable"), conditions.get("ContainerHealthy")].some(
    (verdict) => verdict.status === "False" && !hasReason(verdict, ...CHILD_FAILURES),
  );
}

export async function observe(
  pass: Pass,
  revision: Revision,
  conditions: Conditions,
  pods: Pick<Observation, "progress" | "diagnosis">,
  autoscaler: PodAutoscaler | undefined,
): Promise<Observation> {
  const failed = podsHaveFailed(conditions);
  const unwanted = !failed && (await isStuckUnrouted(pass, revision, pods, autoscaler));
  const needsSuccession = failed || unwanted || pods.progress.retrying || isRetryRequested(revision);
  const seen = { ...pods, succession: needsSuccession ? await successionOf(pass, revision) : undefined };
  if (unwanted && seen.succession?.discarded) return { ...seen, phase: "Abandoned" };
  return { ...seen, phase: (failed && failurePhase(seen)) || (pods.progress.started ? "Running" : "Starting") };
}

/** Undefined once the pods have recovered. */
function failurePhase(seen: Omit<Observation, "phase">): RevisionPhase | undefined {
  const { progress, diagnosis } = seen;
  if (progress.wanted === 0) return "Failed";
  if (!progress.lacksPods) return undefined;
  // They may have been removed since the Deployment was read.
  if (isGivenUp(seen) && !(diagnosis.crash ?? diagnosis.blocker ?? diagnosis.delay)) return "Failed";
  return progress.retrying ? "Retrying" : "Failing";
}

/** Whether a Revision that has failed is worth no pod. */
export function isGivenUp({ progress, succession }: Omit<Observation, "phase">): boolean {
  return !progress.started && (progress.overdue || succession?.discarded === true);
}

/** Whether its first pods are getting nowhere, and it has had no Route for the grace period. */
async function isStuckUnrouted(
  pass: Pass,
  revision: Revision,
  { progress, diagnosis }: Pick<Observation, "progress" | "diagnosis">,
  autoscaler: PodAutoscaler | undefined,
): Promise<boolean> {
  // Knative's autoscaler removes no pod on request.
  if (pass.profile.autoscaler !== "knap" || progress.started || routingState(revision) === "active") return false;
  if (autoscaler?.metadata.annotations?.[ANNOTATION.abandoned] === "true") return true;
  if (!diagnosis.delay) return false;
  const graceEnds = routingStateSince(revision) + (await pass.settings()).autoscaler.scaleToZeroGracePeriodMs;
  if (pass.now() < graceEnds) pass.wakeAt(graceEnds);
  return pass.now() >= graceEnds;
}
