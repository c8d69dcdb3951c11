// A placeholder is the Kubernetes Service that makes a host's cluster-local name resolve to the gateway.
import type { Ingress } from "../../shared/api/internal.ts";
import { CoreService, Endpoints } from "../../shared/api/kubernetes.ts";
import { childMetadata, heritableAnnotations, LABEL } from "../../shared/api/metadata.ts";
import { Route } from "../../shared/api/serving.ts";
import { type ChildRules, ensureChild, pruneChildren } from "../../shared/reconcile/child.ts";
import { GATEWAY_PORT, keepAddress } from "../../shared/reconcile/core-service.ts";
import type { Pass } from "../../shared/reconcile/pass.ts";
import { omitKeys } from "../../shared/util/json.ts";
import type { RouteHost } from "./hosts.ts";

const serviceRules: ChildRules<CoreService> = {
  owner: Route,
  kind: CoreService,
  condition: "IngressReady",
  announce: true,
  keep: keepAddress,
  // Knative's conformance suite requires it.
  keepWithdrawnKeys: true,
};
const endpointsRules: ChildRules<Endpoints> = { owner: Route, kind: Endpoints, condition: "IngressReady" };

export async function findPlaceholders({ api }: Pass, { metadata, spec }: Route): Promise<CoreService[]> {
  const { namespace, name, generation } = metadata;
  // Only a tag, present or past, gives a Route more than one.
  if (generation !== 1 || spec?.traffic?.some(({ tag }) => tag))
    return api.list(CoreService, namespace, { [LABEL.route]: name });
  const only = await api.get(CoreService, namespace, name);
  return only?.metadata.labels?.[LABEL.route] === name ? [only] : [];
}

export async function ensurePlaceholders(
  pass: Pass,
  route: Route,
  hosts: RouteHost[],
  existing: CoreService[],
  ingress: Ingress | undefined,
): Promise<void> {
  const { name: routeName, labels } = route.metadata;
  const ownLabel = { [LABEL.route]: routeName };
  const { privateLoadBalancer, publicLoadBalancer } = ingress?.status ?? {};
  const gateway = privateLoadBalancer?.ingress?.[0] ?? publicLoadBalancer?.ingress?.[0];

  for (const host of hosts) {
    const inherited = omitKeys(labels, (key) => key === LABEL.visibility);
    const metadata = childMetadata(route, host.name, { ...inherited, ...ownLabel }, heritableAnnotations(route));
    // Until the Ingress says where the gateway is, a placeholder that exists keeps pointing where it did.
    const current = existing.find((service) => service.metadata.name === host.name)?.spec;
    const spec = gateway ? specFor(gateway) : (current ?? specFor({ domain: host.external ?? host.local }));
    await ensureChild(pass, route, serviceRules, { metadata, spec }, existing);
    if (gateway?.ip)
      await ensureChild(pass, route, endpointsRules, {
        metadata,
        subsets: [{ addresses: [{ ip: gateway.ip }], ports: [GATEWAY_PORT] }],
      });
  }
  const unwanted = existing.filter(({ metadata }) => !hosts.some(({ name }) => name === metadata.name));
  await pruneChildren(pass, route, serviceRules, unwanted);
}

function specFor(gateway: { ip?: string; domainInternal?: string; domain?: string }): CoreService["spec"] {
  const common = { sessionAffinity: "None", ports: [{ ...GATEWAY_PORT, targetPort: 80 }] };
  if (gateway.ip) return { ...common, type: "ClusterIP", clusterIP: "None" };
  const externalName = gateway.domainInternal || gateway.domain;
  if (externalName) return { ...common, type: "ExternalName", externalName };
  // A mesh has no gateway: its sidecars take over requests to any address.
  return { ...common, type: "ClusterIP", ports: [{ name: "http", protocol: "TCP", port: 80, targetPort: 80 }] };
}
