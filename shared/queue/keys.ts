import { DomainMapping } from "../api/domains.ts";
import { Ingress, PodAutoscaler, ServerlessService } from "../api/internal.ts";
import { SYSTEM_NAMESPACE } from "../api/names.ts";
import type { Kind, KnativeResource } from "../api/schema.ts";
import { Configuration, Revision, Route, Service } from "../api/serving.ts";
import { SNAPSHOT_NAME } from "../settings/snapshot.ts";

/** The functions that each reconcile one kind. */
export const RECONCILED_KINDS = {
  service: Service,
  configuration: Configuration,
  revision: Revision,
  route: Route,
  "pod-autoscaler": PodAutoscaler,
  "serverless-service": ServerlessService,
  ingress: Ingress,
  "domain-mapping": DomainMapping,
} as const;
export type ReconcilerName = keyof typeof RECONCILED_KINDS;
export const RECONCILERS = Object.entries(RECONCILED_KINDS) as [ReconcilerName, Kind<KnativeResource>][];

/** The functions that are fed by a queue. */
export type QueuedFunctionName = ReconcilerName | "config" | "sweep";
export const QUEUED_FUNCTION_NAMES: QueuedFunctionName[] = [...RECONCILERS.map(([name]) => name), "config", "sweep"];

/** One piece of work: a function, and the object that it should look at. */
export interface Key {
  kind: QueuedFunctionName;
  namespace: string;
  name: string;
}

export function keyText({ kind, namespace, name }: Key): string {
  return `${kind}/${namespace}/${name}`;
}

export const CONFIG_KEY: Key = { kind: "config", namespace: SYSTEM_NAMESPACE, name: SNAPSHOT_NAME };

/** What a sweep looks for. See functions/sweep. */
export type SweepScope =
  | "everything"
  | "settings-changed"
  | "activator-changed"
  | "name-freed"
  | "target-created"
  | "address-created"
  | "address-deleted"
  | "routing-changed"
  | "claim-changed"
  | "wildcard-changed";

/** Without a namespace, the sweep covers them all. */
export function sweepKey(scope: SweepScope, namespace = ""): Key {
  return { kind: "sweep", namespace, name: scope };
}
