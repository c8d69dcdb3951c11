import { failed, waiting } from "../../shared/api/conditions.ts";
import type { Ingress, IngressPath } from "../../shared/api/internal.ts";
import { VirtualService } from "../../shared/api/istio.ts";
import { CLUSTER_LOCAL_DOMAIN, SYSTEM_NAMESPACE } from "../../shared/api/names.ts";
import type { Site } from "../../shared/api/sites.ts";
import { gatewaysFor, type IstioGateway } from "../../shared/config/istio.ts";
import { type StringMap, unlessEmpty } from "../../shared/util/json.ts";
import { metadataFor, weightOf } from "./children.ts";
import type { Provider } from "./provider.ts";

/** Istio's name for all sidecars. */
const MESH = "mesh";

export const istio: Provider<VirtualService> = {
  kind: VirtualService,
  configMap: "config-istio",
  pending: waiting("VirtualServiceNotWritten"),

  loadBalancer({ metadata }, side, settings) {
    const [gateway] = gatewaysFor(settings.istio[side], metadata.labels);
    if (gateway) return { ingress: [{ domainInternal: gateway.service }] };
    return side === "local" ? { ingress: [{ meshOnly: true }] } : undefined;
  },

  addresses: ({ metadata }, side, settings) =>
    gatewaysFor(settings.istio[side], metadata.labels).flatMap(({ service }) => {
      const [, name, namespace] = /^([^.]+)\.([^.]+)(?:\.svc(?:\..*)?)?$/.exec(service) ?? [];
      return name && namespace ? { service: { namespace, name } } : [];
    }),

  hazard({ metadata }, { side }, { istio: { local, external } }) {
    const shared = gatewaysFor(local, metadata.labels)
      .map(referenceTo)
      .find((name) => external.map(referenceTo).includes(name));
    if (side === "external" || !shared) return undefined;
    const message = `The gateway ${shared} is both local and external, so cluster-local hosts are not served. Give them their own in the ConfigMap ${SYSTEM_NAMESPACE}/config-istio.`;
    return failed("GatewayNotPrivate", message);
  },

  build(ingress, site, settings) {
    const named = gatewaysFor(settings.istio[site.side], ingress.metadata.labels).map(referenceTo);
    const gateways = site.side === "local" ? [...named, MESH] : named;
    // Istio would read an empty list as the mesh.
    return gateways.length > 0 ? [buildVirtualService(ingress, site, gateways)] : undefined;
  },

  readiness: () => ({
    status: "True",
    reason: "NotProbed",
    message:
      "The VirtualServices are stored. Istio does not confirm them and no probe was sent, so a gateway may not be serving them yet.",
  }),
};

function referenceTo({ namespace, name }: IstioGateway): string {
  return `${namespace}/${name}`;
}

function buildVirtualService(ingress: Ingress, { name, hosts, paths }: Site, gateways: string[]): VirtualService {
  // Istio takes the first route that matches, so one without a match would hide a challenge that was joined after it.
  const ordered = [...paths.filter(matchOf), ...paths.filter((path) => !matchOf(path))];
  return {
    metadata: metadataFor(ingress, name),
    spec: { hosts, gateways, http: ordered.map((path) => routeFor(path, ingress.metadata.namespace)) },
  };
}

function matchOf({ path, headers = {} }: IngressPath): object[] | undefined {
  const uri = path && path !== "/" ? { prefix: path } : undefined;
  // Istio wants header names in lower case.
  const exact = unlessEmpty(
    Object.fromEntries(Object.entries(headers).map(([name, { exact }]) => [name.toLowerCase(), { exact }])),
  );
  return uri || exact ? [{ uri, headers: exact }] : undefined;
}

function routeFor(path: IngressPath, namespace: string | undefined): Record<string, unknown> {
  const { rewriteHost, appendHeaders, splits = [] } = path;
  return {
    match: matchOf(path),
    rewrite: rewriteHost ? { authority: rewriteHost } : undefined,
    headers: setHeaders(appendHeaders),
    // Istio would otherwise repeat a failed request, which an application may not expect.
    retries: { attempts: 0 },
    route: splits.map((split) => ({
      destination: {
        host: `${split.serviceName}.${split.serviceNamespace || namespace}.${CLUSTER_LOCAL_DOMAIN}`,
        port: { number: Number(split.servicePort) },
      },
      weight: weightOf(split, splits),
      headers: setHeaders(split.appendHeaders),
    })),
  };
}

function setHeaders(set: StringMap = {}): object | undefined {
  return unlessEmpty(set) && { request: { set } };
}
