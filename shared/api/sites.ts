import { sameJson, shortHash } from "../util/json.ts";
import type { Ingress, IngressPath } from "./internal.ts";
import { CLUSTER_LOCAL_DOMAIN } from "./names.ts";

export type Side = "external" | "local";

/** Hosts that are served alike. No child mixes two sites, so none can offer a local host to an external gateway. */
export interface Site {
  name: string;
  side: Side;
  hosts: string[];
  paths: IngressPath[];
}

/** One for each rule, except that rules for the same hosts, as an HTTP-01 challenge may add, are joined. */
export function sitesOf({ spec }: Ingress): Site[] {
  const sites: Site[] = [];
  for (const { hosts = [], visibility, http: { paths = [] } = {} } of spec?.rules ?? []) {
    // To a gateway, no hosts would mean every host.
    if (hosts.length === 0 || paths.length === 0) continue;
    const side = visibility === "ClusterLocal" || hosts.some(isLocalHost) ? "local" : "external";
    const same = sites.find((site) => site.side === side && sameJson(site.hosts, hosts));
    if (same) {
      same.paths.push(...paths);
      continue;
    }
    // The longest host, as Knative's own Gateway API controller names its HTTPRoutes.
    const host = hosts.reduce((longest, next) => (next.length > longest.length ? next : longest));
    const name = sites.some((site) => site.name === host) ? `${host}-${shortHash([side, hosts])}` : host;
    sites.push({ name, side, hosts, paths: [...paths] });
  }
  return sites;
}

function isLocalHost(host: string): boolean {
  return host.endsWith(`.${CLUSTER_LOCAL_DOMAIN}`);
}
