import type { Revision } from "../../shared/api/serving.ts";
import { routingState } from "../../shared/serving/revisions.ts";
import { isGivenUp, type Observation } from "./phase.ts";

export interface Demand {
  reachability: "Reachable" | "Unreachable" | undefined;
  /** It is not worth a pod. */
  abandoned: boolean;
  /** It needs a pod, whatever the load. */
  retryPod: boolean;
}

export function demandFor(revision: Revision, observed: Observation): Demand {
  const { phase, progress, succession } = observed;
  const state = routingState(revision);
  const byRouting: Demand = {
    reachability: state === "active" ? "Reachable" : state === "reserve" ? "Unreachable" : undefined,
    abandoned: false,
    retryPod: progress.started && progress.retrying && !succession?.discarded,
  };
  switch (phase) {
    case "Starting":
    case "Running":
      return byRouting;
    case "Abandoned":
      return { ...byRouting, abandoned: true };
    case "Failing":
    case "Retrying":
    case "Failed":
      // One that has worked keeps its traffic, and any request may start it again.
      if (progress.started) return byRouting;
      return { reachability: "Unreachable", abandoned: isGivenUp(observed), retryPod: false };
  }
}
