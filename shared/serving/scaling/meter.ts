import type { Resource } from "../../api/schema.ts";
import type { PodCounts } from "./decider.ts";
import type { ScalingPolicy } from "./policy.ts";

export interface Reading {
  /** The pods that the load calls for, before the Revision's bounds. Never fewer than it has while counts are missing. */
  wanted: number;
  /** The UIDs of the pods that are marked as retiring. */
  retiring: readonly string[];
  /** Those of them on which no replica of the activator has a request any more. */
  drained: readonly string[];
}

/** The activators' counts. Only a function that runs beside an activator has one. */
export interface Meter {
  /** From then on, the PodAutoscaler is woken whenever this reading would change. */
  read(autoscaler: Resource, policy: ScalingPolicy, pods: PodCounts): Reading;
}
