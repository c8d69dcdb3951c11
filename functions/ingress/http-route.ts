import { combined, waiting } from "../../shared/api/conditions.ts";
import { acceptanceOf, HTTPRoute } from "../../shared/api/gateway.ts";
import {
  type Ingress,
  type IngressPath,
  type IngressSplit,
  REVISION_HEADER,
  REVISION_UID_HEADER,
} from "../../shared/api/internal.ts";
import { CLUSTER_LOCAL_DOMAIN } from "../../shared/api/names.ts";
import { groupOf } from "../../shared/api/schema.ts";
import type { Site } from "../../shared/api/sites.ts";
import type { GatewayEntry } from "../../shared/config/networking.ts";
import { omitKeys, ownField, type StringMap, unlessEmpty } from "../../shared/util/json.ts";
import { metadataFor, weightOf } from "./children.ts";
import type { Provider } from "./provider.ts";

/** Gateway API's limit for one HTTPRoute. */
const MOST_RULES = 16;

/** The headers whose values follow from the backend Service alone. */
const BACKEND_HEADERS = ["Knative-Serving-Namespace", REVISION_HEADER, REVISION_UID_HEADER];

export const gatewayApi: Provider<HTTPRoute> = {
  kind: HTTPRoute,
  configMap: "config-gateway",
  pending: waiting("HTTPRouteNotReady"),

  loadBalancer(_ingress, side, { gateway }) {
    const service = gateway[side]?.service;
    return service && { ingress: [{ domainInternal: `${service.name}.${service.namespace}.${CLUSTER_LOCAL_DOMAIN}` }] };
  },

  addresses(_ingress, side, { gateway }) {
    const entry = gateway[side];
    return entry ? [entry.service ? { service: entry.service } : { gateway: entry.gateway }] : [];
  },

  build(ingress, site, { gateway }) {
    const entry = gateway[site.side];
    return entry && partsOf(site).map((part) => buildHttpRoute(ingress, part, entry));
  },

  readiness: (routes) => combined(routes.map(acceptanceOf)),
};

/** Each tag adds a path. They are counted from the end, so that the default path never moves to another HTTPRoute. */
function partsOf(site: Site): Site[] {
  const parts: Site[] = [];
  for (let end = site.paths.length; end > 0; end -= MOST_RULES) {
    const name = parts.length === 0 ? site.name : `${site.name}-${parts.length + 1}`;
    parts.push({ ...site, name, paths: site.paths.slice(Math.max(0, end - MOST_RULES), end) });
  }
  return parts;
}

/** Every field that Gateway API would default is spelt out, so that the stored object equals this one. */
function buildHttpRoute(ingress: Ingress, { name, hosts, paths }: Site, { gateway }: GatewayEntry): HTTPRoute {
  return {
    metadata: metadataFor(ingress, name),
    spec: {
      parentRefs: [{ group: groupOf(HTTPRoute), kind: "Gateway", ...gateway }],
      hostnames: hosts,
      rules: paths.map((path) => ruleFor(path, ingress.metadata.namespace)),
    },
  };
}

function ruleFor(
  { path, headers = {}, rewriteHost, appendHeaders, splits = [] }: IngressPath,
  namespace: string | undefined,
): Record<string, unknown> {
  const headerMatches = Object.entries(headers).map(([name, { exact }]) => ({ type: "Exact", name, value: exact }));
  const rewrite = rewriteHost ? [{ type: "URLRewrite", urlRewrite: { hostname: rewriteHost } }] : [];
  const common = commonHeaders(splits);
  return {
    matches: [{ path: { type: "PathPrefix", value: path || "/" }, headers: unlessEmpty(headerMatches) }],
    filters: unlessEmpty([...setHeaders({ ...appendHeaders, ...common }), ...rewrite]),
    backendRefs: splits.map((split) => ({
      group: "",
      kind: "Service",
      name: split.serviceName,
      namespace: split.serviceNamespace === namespace ? undefined : split.serviceNamespace || undefined,
      port: Number(split.servicePort),
      weight: weightOf(split, splits),
      filters: unlessEmpty(setHeaders(omitKeys(split.appendHeaders, (name) => Object.hasOwn(common, name)))),
    })),
  };
}

/**
 * The splits' headers that can be set on the rule instead. Traefik shares a backend's filters among all routes to its
 * Service, so two DomainMappings of one Service would otherwise send the same original host.
 */
function commonHeaders(splits: IngressSplit[]): StringMap {
  const first = splits[0]?.appendHeaders;
  const varies = (name: string): boolean =>
    splits.some(({ appendHeaders }) => ownField(appendHeaders, name) !== ownField(first, name));
  return omitKeys(first, (name) => BACKEND_HEADERS.includes(name) || varies(name));
}

function setHeaders(headers: StringMap = {}): object[] {
  const set = Object.keys(headers)
    .sort()
    .map((name) => ({ name, value: headers[name] }));
  return set.length > 0 ? [{ type: "RequestHeaderModifier", requestHeaderModifier: { set } }] : [];
}
