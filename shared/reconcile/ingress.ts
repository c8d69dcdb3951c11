// What Routes and DomainMappings have in common as owners of an Ingress.
import { conditionOf, isObserved, waiting } from "../api/conditions.ts";
import { Ingress } from "../api/internal.ts";
import type { Kind, KnativeResource } from "../api/schema.ts";
import type { ChildRules } from "./child.ts";

export const ingressPending = waiting("IngressNotConfigured", "The Ingress has not caught up with the latest change.");

/** A pass that fails to add the finalizer observes the generation, but leaves IngressReady without a verdict. */
export function awaitsIngress(owner: KnativeResource): boolean {
  const stored = conditionOf(owner, "IngressReady");
  return !isObserved(owner) || (stored?.status === "Unknown" && !stored.reason);
}

export function ingressRules(owner: Kind): ChildRules<Ingress> {
  return { owner, kind: Ingress, condition: "IngressReady", exactMetadata: true, announce: true, publishes: true };
}
