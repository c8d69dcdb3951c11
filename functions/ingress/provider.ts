import { failed, type Verdict } from "../../shared/api/conditions.ts";
import type { GatewayAddress } from "../../shared/api/gateway-probe.ts";
import type { Ingress } from "../../shared/api/internal.ts";
import { SYSTEM_NAMESPACE } from "../../shared/api/names.ts";
import type { Kind, Resource } from "../../shared/api/schema.ts";
import type { Side, Site } from "../../shared/api/sites.ts";
import type { Settings } from "../../shared/config/settings.ts";

export type LoadBalancer = NonNullable<Ingress["status"]>["publicLoadBalancer"];

/** What differs between the classes of Ingress that knap serves. */
export interface Provider<T extends Resource = Resource> {
  kind: Kind<T>;
  /** LoadBalancerReady, until the children of a new generation are written. */
  pending: Verdict;
  loadBalancer(ingress: Ingress, side: Side, settings: Settings): LoadBalancer;
  /** Where a probe reaches the gateways of one side. */
  addresses(ingress: Ingress, side: Side, settings: Settings): GatewayAddress[];
  /** Why a site must not be served at all, not even as it was. */
  hazard?(ingress: Ingress, site: Site, settings: Settings): Verdict | undefined;
  /** Undefined if the site's side has no gateway. */
  build(ingress: Ingress, site: Site, settings: Settings): T[] | undefined;
  /** The ConfigMap that names the gateways. */
  configMap: string;
  readiness(children: T[]): Verdict;
}

export function missingGateway({ configMap }: Provider, side: Side): Verdict {
  const message = `No ${side} gateway is configured. Set ${side}-gateways in the ConfigMap ${SYSTEM_NAMESPACE}/${configMap}.`;
  return failed("GatewayNotConfigured", message);
}
