// When a Revision's last pod may go. Every time here comes from a stored timestamp.
import { conditionOf, isObserved } from "../../shared/api/conditions.ts";
import { type PodAutoscaler, type ServerlessService, VIA_ACTIVATOR } from "../../shared/api/internal.ts";
import type { AutoscalerSettings } from "../../shared/config/autoscaler.ts";
import { annotatedDuration } from "../../shared/serving/scaling/policy.ts";
import { TIMED_OUT } from "./scale.ts";

const NEVER = Number.POSITIVE_INFINITY;

/** For a Revision that wants no pod. Infinity while a Route leads to it and no activator is in its path. */
export function lastPodGoesAt(
  { metadata, spec }: PodAutoscaler,
  inactiveSince: number,
  address: ServerlessService | undefined,
  { podRetentionMs, scaleToZeroGracePeriodMs: graceMs }: AutoscalerSettings,
): number {
  const retentionMs =
    spec?.reachability === "Unreachable"
      ? 0
      : (annotatedDuration(metadata.annotations, "scale-to-zero-pod-retention-period") ?? podRetentionMs);
  // Gateways learn of a change at different times, be it a new path or the end of a route.
  const bypassedSince = Math.min(proxiedSince(address), spec?.reachability === "Reachable" ? NEVER : inactiveSince);
  return Math.max(inactiveSince + retentionMs, bypassedSince + graceMs);
}

function proxiedSince(address: ServerlessService | undefined): number {
  const { status, lastTransitionTime } = conditionOf(address, VIA_ACTIVATOR) ?? {};
  const proxied = address?.spec?.mode === "Proxy" && isObserved(address) && status === "True";
  return proxied && lastTransitionTime ? Date.parse(lastTransitionTime) : NEVER;
}

/**
 * For an unreachable Revision that has requests and no ready pod: when they stop counting.
 * Otherwise one waiting request would keep a broken Revision's pods long after it was replaced.
 */
export function patienceEndsAt(autoscaler: PodAutoscaler, settings: AutoscalerSettings): number {
  const { status, reason, lastTransitionTime } = conditionOf(autoscaler, "Active") ?? {};
  if (reason === TIMED_OUT.reason) return 0;
  return status === "Unknown" && lastTransitionTime
    ? Date.parse(lastTransitionTime) + settings.scaleToZeroGracePeriodMs
    : NEVER;
}
