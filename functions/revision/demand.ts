// What a Revision asks of its autoscaler.
import { conditionOf } from "../../shared/api/conditions.ts";
import type { PodAutoscaler } from "../../shared/api/internal.ts";
import { ANNOTATION } from "../../shared/api/metadata.ts";
import type { Revision } from "../../shared/api/serving.ts";
import type { Pass } from "../../shared/reconcile/pass.ts";
import type { Diagnosis } from "../../shared/serving/diagnosis.ts";
import { routingState, routingStateSince } from "../../shared/serving/revisions.ts";
import type { PodProgress } from "./progress.ts";
import type { Succession } from "./succession.ts";

export interface Demand {
  reachability: "Reachable" | "Unreachable" | undefined;
  /** It is not worth a pod. */
  abandoned: boolean;
  /** It needs a pod, whatever the load. */
  retryPod: boolean;
}

/** Judges by the stored status, so that the cause of a failure is on record before its pods are taken away. */
export function demandFor(
  revision: Revision,
  progress: PodProgress,
  succession: Succession | undefined,
  shelved: boolean,
): Demand {
  const state = routingState(revision);
  const discarded = succession?.discarded ?? false;
  const neverWorked =
    !progress.started && conditionOf(revision)?.status === "False" && (progress.lacksPods || progress.wanted === 0);
  if (neverWorked) return { reachability: "Unreachable", abandoned: progress.overdue || discarded, retryPod: false };
  return {
    reachability: state === "active" ? "Reachable" : state === "reserve" ? "Unreachable" : undefined,
    abandoned: shelved,
    retryPod: progress.started && progress.retrying && !discarded,
  };
}

export function isAbandoned(autoscaler: PodAutoscaler | undefined): boolean {
  return autoscaler?.metadata.annotations?.[ANNOTATION.abandoned] === "true";
}

/** Whether a Revision has neither started nor failed, is not getting anywhere, and has had no Route for the grace period. */
export async function isIdling(
  pass: Pass,
  revision: Revision,
  progress: PodProgress,
  { delay }: Diagnosis,
  autoscaler: PodAutoscaler | undefined,
): Promise<boolean> {
  if (progress.started || routingState(revision) === "active" || conditionOf(revision)?.status === "False")
    return false;
  if (isAbandoned(autoscaler)) return true;
  if (!delay) return false;
  const graceEnds = routingStateSince(revision) + (await pass.settings()).autoscaler.scaleToZeroGracePeriodMs;
  if (pass.now() < graceEnds) pass.wakeAt(graceEnds);
  return pass.now() >= graceEnds;
}
