// What Routes and DomainMappings have in common as owners of an Ingress.
import { waiting } from "../api/conditions.ts";
import { Ingress } from "../api/internal.ts";
import type { Kind } from "../api/schema.ts";
import type { ChildRules } from "./child.ts";

export const ingressPending = waiting("IngressNotConfigured", "The Ingress has not caught up with the latest change.");

export function ingressRules(owner: Kind): ChildRules<Ingress> {
  return { owner, kind: Ingress, condition: "IngressReady", exactMetadata: true, announce: true, publishes: true };
}
