import { failed, satisfied, type Verdict, waiting } from "../../shared/api/conditions.ts";
import type { PodAutoscaler } from "../../shared/api/internal.ts";
import { ANNOTATION } from "../../shared/api/metadata.ts";
import type { AutoscalerSettings } from "../../shared/config/autoscaler.ts";
import { HPA_CLASS, type ScaleBounds, scaleBounds, scalerClass } from "../../shared/serving/scale.ts";
import type { PodCounts } from "../../shared/serving/scaling/decider.ts";

/** What a PodAutoscaler asks for, whatever the load. */
export interface Terms {
  /** An unreachable Revision has no minimum of its own, and the minimum is 1 where scaling to zero is off. */
  bounds: ScaleBounds;
  /** Absent until a Route has had its say. */
  reachability: string | undefined;
  /** The Revision has failed for good. */
  abandoned: boolean;
  /** The Revision needs a pod, to show that it can start again. */
  retryPod: boolean;
  /** A HorizontalPodAutoscaler has the replicas. */
  delegated: boolean;
  /** Proxy puts the activators in the path. Only they count requests, and keep a Revision's limits and timeouts. */
  mode: "Proxy" | "Serve";
}

export function termsOf({ metadata, spec }: PodAutoscaler, settings: AutoscalerSettings, canMeter: boolean): Terms {
  const { annotations } = metadata;
  const bounds = scaleBounds(annotations, settings);
  const reachability = spec?.reachability;
  const unreachable = reachability === "Unreachable";
  const delegated = !unreachable && scalerClass(annotations) === HPA_CLASS;
  const retryPod = annotations?.[ANNOTATION.retryPod] === "true";
  const min = Math.max(unreachable ? 0 : bounds.min, settings.enableScaleToZero && !retryPod ? 0 : 1);
  return {
    bounds: { ...bounds, min },
    reachability,
    abandoned: annotations?.[ANNOTATION.abandoned] === "true",
    retryPod,
    delegated,
    mode: canMeter ? "Proxy" : "Serve",
  };
}

/** How many pods must be ready before the Revision counts as started. */
export function startingScale({ bounds }: Terms): number {
  return Math.max(bounds.initial, bounds.min);
}

/** `load` is the pods that the requests call for, where they are counted. */
export function desiredScale(terms: Terms, initialized: boolean, pods: PodCounts, load: number | undefined): number {
  const { bounds, reachability } = terms;
  if (terms.abandoned) return 0;
  const initial = initialized ? 0 : startingScale(terms);
  // A HorizontalPodAutoscaler does nothing for a Deployment at zero.
  if (terms.delegated) return Math.max(pods.replicas || Math.max(bounds.min, 1), initial);
  // Where nothing would see a request and start a pod for it, a routed Revision cannot rest at zero.
  const wanted = load ?? (reachability === "Reachable" ? 1 : 0);
  return Math.min(Math.max(wanted, bounds.min, initial), bounds.max);
}

export const TIMED_OUT = failed("TimedOut", "The Revision failed to start, and its pods were removed.");

export function activity({ reachability }: Terms, initialized: boolean, scale: number, ready: number): Verdict {
  if (scale > 0)
    return ready >= (initialized ? 1 : scale) ? satisfied : waiting("Queued", "Waiting for pods to become ready.");
  if (!initialized) return waiting("Queued");
  return failed(
    "NoTraffic",
    reachability === "Reachable" ? "No request has come lately." : "No Route sends traffic here.",
  );
}
