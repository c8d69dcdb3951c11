import { PodAutoscaler, ServerlessService } from "../../shared/api/internal.ts";
import { Deployment, HorizontalPodAutoscaler } from "../../shared/api/kubernetes.ts";
import { childMetadata, heritableAnnotations } from "../../shared/api/metadata.ts";
import type { ChildRules } from "../../shared/reconcile/child.ts";
import { AUTOSCALING_PREFIX, LARGEST_SCALE } from "../../shared/serving/scale.ts";
import { annotatedTarget, annotatedWindow } from "../../shared/serving/scaling/policy.ts";
import { canonicalQuantity } from "../../shared/util/text/numbers.ts";
import type { Terms } from "./scale.ts";

const METRIC = `${AUTOSCALING_PREFIX}metric`;

export const sksRules: ChildRules<ServerlessService> = {
  owner: PodAutoscaler,
  kind: ServerlessService,
  condition: "SKSReady",
};

export const hpaRules: ChildRules<HorizontalPodAutoscaler> = {
  owner: PodAutoscaler,
  kind: HorizontalPodAutoscaler,
  condition: "Active",
};

export const scaleRules: ChildRules<Deployment> = { owner: PodAutoscaler, kind: Deployment, condition: "Active" };

export function buildServerlessService(autoscaler: PodAutoscaler, { mode }: Terms): ServerlessService {
  const { metadata, spec } = autoscaler;
  const annotations = heritableAnnotations(autoscaler, [METRIC]);
  return {
    metadata: childMetadata(autoscaler, metadata.name, metadata.labels ?? {}, annotations),
    spec: { mode, objectRef: spec?.scaleTargetRef, protocolType: spec?.protocolType ?? "http1" },
  };
}

/** The API server's defaults are spelt out, so that an unchanged one compares equal. */
export function buildHpa(autoscaler: PodAutoscaler, { bounds }: Terms): HorizontalPodAutoscaler {
  const { name, labels = {}, annotations } = autoscaler.metadata;
  const [target, windowMs] = [annotatedTarget(annotations), annotatedWindow(annotations)];
  return {
    metadata: childMetadata(autoscaler, name, labels, heritableAnnotations(autoscaler)),
    spec: {
      scaleTargetRef: autoscaler.spec?.scaleTargetRef,
      minReplicas: Math.max(bounds.min, 1),
      maxReplicas: Math.min(bounds.max, LARGEST_SCALE),
      metrics: [target ? metricSpec(annotations?.[METRIC] || "cpu", target) : metricSpec("cpu", 80)],
      behavior: windowMs ? steadyFor(Math.floor(windowMs / 1000)) : undefined,
    },
  };
}

function metricSpec(name: string, target: number): Record<string, unknown> {
  const average = (quantity: string): object => ({ type: "AverageValue", averageValue: canonicalQuantity(quantity) });
  const ofResource = (target: object): Record<string, unknown> => ({ type: "Resource", resource: { name, target } });
  if (name === "cpu") return ofResource({ type: "Utilization", averageUtilization: Math.ceil(target) });
  if (name === "memory") return ofResource(average(`${Math.max(Math.floor(target), 1)}Mi`));
  return { type: "Pods", pods: { metric: { name }, target: average(String(target)) } };
}

function steadyFor(stabilizationWindowSeconds: number): Record<string, unknown> {
  const step = (type: string, value: number): object => ({ type, value, periodSeconds: 15 });
  const rules = (...policies: object[]): object => ({ stabilizationWindowSeconds, selectPolicy: "Max", policies });
  return { scaleUp: rules(step("Pods", 4), step("Percent", 100)), scaleDown: rules(step("Percent", 100)) };
}
