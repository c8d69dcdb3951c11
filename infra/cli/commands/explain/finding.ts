import type { LogAddress } from "./source.ts";
import type { Reference } from "./tree.ts";

export type Problem =
  | "ImageUnavailable"
  | "Crash"
  | "ProbeFailing"
  | "HelperFailing"
  | "SecretMissing"
  | "ConfigMapMissing"
  | "Unschedulable"
  | "PodRefused"
  | "PodSetup"
  | "TrafficTargetMissing"
  | "NameTaken"
  | "GatewayRefused"
  | "GatewayPending"
  | "NoController"
  | "Deleting"
  | "Starting"
  | "Other";

/** Why a Service is not Ready. */
export interface Finding {
  problem: Problem;
  blocker: Reference;
  cause: string;
  /** What the container wrote before it ended. */
  lastWords?: string;
  next: string;
  /** A deploy that goes well may pass through this state. */
  usual?: boolean;
  /** Where to look for last words. */
  log?: LogAddress;
}
