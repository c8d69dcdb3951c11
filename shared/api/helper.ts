// The container that `standalone` adds to a pod. It carries no request; it holds back SIGTERM and helps with probes.
import type { Probe } from "./pod.ts";

export const HELPER_NAME = "knap-helper";
/** Knative reserves it for its sidecar's drain hook, so no application has it. */
export const HELPER_PORT = 8022;
export const DEFAULT_HELPER_IMAGE = "busybox:1";
/** Followed by the pod's UID. */
export const RELEASE_PATH = "/release/";

/** A failureThreshold that is never reached. */
export const ENDLESS = 2 ** 31 - 1;

/** A startup probe that knap added only to make the kubelet look again. It restarts nothing. */
export function isPrompt(probe: Probe | undefined): boolean {
  return probe?.failureThreshold === ENDLESS;
}
