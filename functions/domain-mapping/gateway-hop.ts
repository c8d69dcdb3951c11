// A Route's placeholder is an ExternalName Service, which Gateway API tells gateways to refuse as a backend. So a
// mapping gets a Service of its own, whose one endpoint is the local gateway.
import { DomainMapping } from "../../shared/api/domains.ts";
import { ingressAnnotations } from "../../shared/api/exposure.ts";
import { CoreService, Endpoints } from "../../shared/api/kubernetes.ts";
import { ANNOTATION, childMetadata } from "../../shared/api/metadata.ts";
import { shortHash } from "../../shared/json.ts";
import { applyChild, type ChildRules, ensureChild, pruneChildren } from "../../shared/reconcile/child.ts";
import { GATEWAY_PORT, keepAddress } from "../../shared/reconcile/core-service.ts";
import type { Pass } from "../../shared/reconcile/pass.ts";
import { GATEWAY_API_CLASS } from "../../shared/settings/networking.ts";
import { targetKindOf } from "./target.ts";

const common = { owner: DomainMapping, condition: "IngressReady" };
const serviceRules: ChildRules<CoreService> = { ...common, kind: CoreService, keep: keepAddress };
const endpointsRules: ChildRules<Endpoints> = { ...common, kind: Endpoints };

/** A domain is no name for a Service. */
export function hopNameOf({ metadata }: DomainMapping): string {
  return `mapping-${shortHash(metadata.name)}`;
}

/** Gives the hop's name, or nothing if the mapping needs none or the local gateway has no address. */
export async function ensureHop(
  pass: Pass,
  mapping: DomainMapping,
  live: CoreService | undefined,
  defaultClass: string,
): Promise<string | undefined> {
  const ingressClass = ingressAnnotations(mapping, defaultClass)[ANNOTATION.ingressClass];
  if (ingressClass !== GATEWAY_API_CLASS || targetKindOf(mapping) === CoreService) return undefined;
  const named = (await pass.settings()).gateway.local?.service;
  const ip = named && (await pass.api.get(CoreService, named.namespace, named.name))?.spec.clusterIP;
  if (!ip || ip === "None") return undefined;

  const metadata = childMetadata(mapping, hopNameOf(mapping), {}, {});
  // Headless, because kube-proxy cannot forward from one cluster IP to another.
  const spec = {
    type: "ClusterIP",
    clusterIP: "None",
    sessionAffinity: "None",
    ports: [{ ...GATEWAY_PORT, targetPort: 80 }],
  };
  await applyChild(pass, mapping, serviceRules, { metadata, spec }, live);
  await ensureChild(pass, mapping, endpointsRules, {
    metadata,
    subsets: [{ addresses: [{ ip }], ports: [GATEWAY_PORT] }],
  });
  return metadata.name;
}

/** Kubernetes deletes the Endpoints with their Service. */
export function removeHop(pass: Pass, mapping: DomainMapping, live: CoreService): Promise<void> {
  return pruneChildren(pass, mapping, serviceRules, [live]);
}
