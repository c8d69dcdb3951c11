// A gateway accepts a route before it serves it. So the ingress function, which may run outside the cluster, asks for a
// probe in the Ingress's status, and the leading agent sends it and writes the verdict there.

import { z } from "zod";
import { parseJson } from "../util/json.ts";
import { Conditions, conditionOf, isObserved, type Verdict, waiting } from "./conditions.ts";
import { type Ingress, type IngressPath, REVISION_UID_HEADER } from "./internal.ts";

export const PROBE_ANNOTATION = "knap.dev/probe";
/** Every route to a Revision sets it, and the activator answers a probe with it. */
export const HASH_HEADER = "K-Network-Hash";
export const INGRESS_READY_WHEN = ["NetworkConfigured", "LoadBalancerReady"];

export const PROBING = waiting("Uninitialized", "Waiting for the gateway to serve this generation.");

const reference = z.object({ namespace: z.string(), name: z.string() });
/** A Service leads to each of a gateway's pods. Without one, the Gateway's own addresses are all that is known. */
const gatewayAddress = z.union([z.object({ service: reference }), z.object({ gateway: reference })]);
export type GatewayAddress = z.infer<typeof gatewayAddress>;

const gatewayProbe = z.object({
  version: z.literal(1),
  hash: z.string(),
  external: z.array(gatewayAddress),
  local: z.array(gatewayAddress),
});
export type GatewayProbe = z.infer<typeof gatewayProbe>;

/** Only the activator answers a probe, so a path to anything but Revisions is not probed. */
export function isProbed({ splits = [] }: IngressPath): boolean {
  return splits.length > 0 && splits.every(({ appendHeaders }) => appendHeaders?.[REVISION_UID_HEADER]);
}

/** The probe that an Ingress is waiting for, if any. */
export function pendingProbe(ingress: Ingress): GatewayProbe | undefined {
  if (!isObserved(ingress) || conditionOf(ingress, "LoadBalancerReady")?.reason !== PROBING.reason) return undefined;
  return gatewayProbe.safeParse(parseJson(ingress.status?.annotations?.[PROBE_ANNOTATION] ?? "")).data;
}

export function withProbeVerdict(ingress: Ingress, verdict: Verdict, now: number): Ingress {
  const conditions = new Conditions(INGRESS_READY_WHEN, ingress.status?.conditions);
  conditions.set("LoadBalancerReady", verdict);
  return { ...ingress, status: { ...ingress.status, conditions: conditions.toList(now) } };
}
