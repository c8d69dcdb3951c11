import type { CoreService } from "../../shared/api/kubernetes.ts";
import { LABEL } from "../../shared/api/metadata.ts";
import { CLUSTER_LOCAL_DOMAIN, isHostName, isServiceName } from "../../shared/api/names.ts";
import type { Resource } from "../../shared/api/schema.ts";
import type { Route } from "../../shared/api/serving.ts";
import type { Profile } from "../../shared/config/profile.ts";
import type { Settings } from "../../shared/config/settings.ts";
import { hasInternalIngress } from "../../shared/serving/cloud-run.ts";
import { matchesLabels } from "../../shared/util/json.ts";

/** Where a Route, or one of its tags, is reached. */
export interface RouteHost {
  /** Absent for the Route's main host. */
  tag: string | undefined;
  /** The name of the placeholder Service, which makes `local` resolve. */
  name: string;
  local: string;
  /** Absent when the host is cluster-local. */
  external: string | undefined;
  /** Unless a Certificate decides the scheme. */
  url: string;
}

/** The main host, then those of the tags in alphabetical order. */
export function hostsOf(
  route: Route,
  placeholders: CoreService[],
  settings: Settings,
  profile: Profile,
): [RouteHost, ...RouteHost[]] {
  const tags = route.spec?.traffic?.flatMap(({ tag }) => (tag ? [tag] : [])) ?? [];
  const domain = hasInternalIngress(route.metadata, profile) ? CLUSTER_LOCAL_DOMAIN : domainOf(route, settings);
  const hostFor = (tag: string | undefined): RouteHost => hostOf(route, tag, domain, placeholders, settings);
  return [hostFor(undefined), ...tags.sort().map(hostFor)];
}

export function domainOf(route: Route, { domain: rules }: Settings): string {
  if (isClusterLocal(route)) return CLUSTER_LOCAL_DOMAIN;
  return rules.find(({ selector }) => matchesLabels(route.metadata.labels, selector))?.domain ?? CLUSTER_LOCAL_DOMAIN;
}

function hostOf(
  route: Route,
  tag: string | undefined,
  domain: string,
  placeholders: CoreService[],
  { network }: Settings,
): RouteHost {
  const { namespace, labels, annotations } = route.metadata;
  const name = tag ? network.tagTemplate({ Name: route.metadata.name, Tag: tag }) : route.metadata.name;
  const local = `${name}.${namespace}.${CLUSTER_LOCAL_DOMAIN}`;
  // The label on a placeholder hides that one host.
  const hidden = placeholders.some((service) => service.metadata.name === name && isClusterLocal(service));
  if (domain === CLUSTER_LOCAL_DOMAIN || hidden)
    return { tag, name, local, external: undefined, url: `http://${local}` };
  const external = network.domainTemplate({
    Name: name,
    Namespace: namespace,
    Domain: domain,
    Labels: labels,
    Annotations: annotations,
  });
  return { tag, name, local, external, url: `${network.externalScheme}://${external}` };
}

function isClusterLocal({ metadata }: Resource): boolean {
  return metadata.labels?.[LABEL.visibility] === "cluster-local";
}

/** Why a host cannot exist, if it cannot. */
export function hostProblem({ name, external }: RouteHost): string | undefined {
  if (!isServiceName(name)) {
    return `"${name}" cannot be a host name: it must start with a letter and have at most 63 letters, digits and dashes. Change the name or the tag.`;
  }
  if (external !== undefined && !isHostName(external)) {
    return `"${external}" is not a valid host name. Check domain-template in config-network.`;
  }
  return undefined;
}
