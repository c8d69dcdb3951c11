import { combined, failed, type Verdict } from "../../shared/api/conditions.ts";
import { INGRESS_READY_WHEN } from "../../shared/api/gateway-probe.ts";
import { Ingress } from "../../shared/api/internal.ts";
import { ANNOTATION, LABEL } from "../../shared/api/metadata.ts";
import { may } from "../../shared/api/permissions.ts";
import type { Resource } from "../../shared/api/schema.ts";
import { type Site, sitesOf } from "../../shared/api/sites.ts";
import { GATEWAY_API_CLASS, ISTIO_CLASS } from "../../shared/config/networking.ts";
import type { Settings } from "../../shared/config/settings.ts";
import { ChildError, type ChildRules, ensureChild, pruneChildren } from "../../shared/reconcile/child.ts";
import { lastAppliedOf } from "../../shared/reconcile/last-applied.ts";
import type { Pass } from "../../shared/reconcile/pass.ts";
import { defineReconciler } from "../../shared/reconcile/reconciler.ts";
import { SEE_ACTIVATOR } from "../../shared/serving/scaling/activator.ts";
import { isUnserved } from "../../shared/util/errors.ts";
import { ownField } from "../../shared/util/json.ts";
import { gatewayApi } from "./http-route.ts";
import { probedReadiness, probeFor, withHash } from "./probe.ts";
import { missingGateway, type Provider } from "./provider.ts";
import { namedPort, tlsVerdict } from "./unsupported.ts";
import { istio } from "./virtual-service.ts";

const BY_CLASS: Record<string, Provider> = { [GATEWAY_API_CLASS]: gatewayApi, [ISTIO_CLASS]: istio };
const PROVIDERS = Object.values(BY_CLASS);

export const ingress = defineReconciler({
  name: "ingress",
  kind: Ingress,
  readyWhen: INGRESS_READY_WHEN,
  permissions: [...PROVIDERS.map(({ kind }) => may(kind, "get", "list", "create", "update", "delete")), SEE_ACTIVATOR],
  inheritedFinalizer: "ingresses.networking.internal.knative.dev",
  serves: (ingress) => providerOf(ingress) !== undefined,

  // The other controller may make children of the same kinds, and only our annotation tells ours from them.
  release: (pass, ingress) => withdraw(pass, ingress, PROVIDERS, (child) => lastAppliedOf(child) !== undefined),

  async reconcile(pass, ingress, draft) {
    const { status, conditions } = draft;
    const provider = providerOf(ingress);
    if (!provider) return;
    if (status.observedGeneration !== ingress.metadata.generation) {
      conditions.set("LoadBalancerReady", provider.pending);
    }
    const others = PROVIDERS.filter((other) => other !== provider);
    await withdraw(pass, ingress, others, () => true);

    const existing = await childrenOf(pass, ingress, provider).catch((error: unknown) => {
      throw isUnserved(error) ? new ChildError("NetworkConfigured", failed("CRDNotInstalled", error.message)) : error;
    });
    const settings = await pass.settings();
    status.publicLoadBalancer = provider.loadBalancer(ingress, "external", settings);
    status.privateLoadBalancer = provider.loadBalancer(ingress, "local", settings);

    const sites = sitesOf(ingress);
    const probe = probeFor(provider, ingress, sites, settings);
    const plans = sites.map((site) => planFor(provider, ingress, withHash(site, probe), settings));
    const names = plans.flatMap(({ keep }) => keep);
    // First, so that a host which has gone private is withdrawn even if a later step fails.
    const unwanted = existing.filter(({ metadata }) => !names.includes(metadata.name));
    await pruneChildren(pass, ingress, rulesOf(provider), unwanted);

    const children: Resource[] = [];
    for (const desired of plans.flatMap(({ write }) => write)) {
      children.push(await ensureChild(pass, ingress, rulesOf(provider), desired, existing));
    }
    const obstacles = plans.flatMap(({ obstacle }) => obstacle ?? []);
    conditions.set("NetworkConfigured", combined([...obstacles, tlsVerdict(ingress, sites)]));
    const accepted = obstacles.length > 0 ? provider.pending : provider.readiness(children);
    const probed = probe && accepted.status === "True";
    conditions.set("LoadBalancerReady", probed ? await probedReadiness(pass, draft, probe, accepted) : accepted);
  },
});

interface Plan {
  write: Resource[];
  /** The names of the children that may stay. */
  keep: string[];
  obstacle?: Verdict;
}

/** A site that cannot be written goes on being served as it was, unless that is a hazard. */
function planFor(provider: Provider, ingress: Ingress, site: Site, settings: Settings): Plan {
  const hazard = provider.hazard?.(ingress, site, settings);
  if (hazard) return { write: [], keep: [], obstacle: hazard };
  const obstacle = namedPort(site);
  const write = obstacle ? undefined : provider.build(ingress, site, settings);
  if (!write) return { write: [], keep: [site.name], obstacle: obstacle ?? missingGateway(provider, site.side) };
  return { write, keep: write.map(({ metadata }) => metadata.name) };
}

function providerOf({ metadata }: Ingress): Provider | undefined {
  return ownField(BY_CLASS, metadata.annotations?.[ANNOTATION.ingressClass] ?? "");
}

function rulesOf({ kind }: Provider): ChildRules<Resource> {
  return { owner: Ingress, kind, condition: "NetworkConfigured", publishes: true };
}

function childrenOf(pass: Pass, { metadata }: Ingress, { kind }: Provider): Promise<Resource[]> {
  return pass.api.list(kind, metadata.namespace, { [LABEL.ingress]: metadata.name });
}

/** Deletes what was made for a class that the Ingress no longer has. */
async function withdraw(
  pass: Pass,
  ingress: Ingress,
  providers: Provider[],
  isOurs: (child: Resource) => boolean,
): Promise<void> {
  for (const provider of providers) {
    const children = await childrenOf(pass, ingress, provider).catch((error: unknown) => {
      if (isUnserved(error)) return [];
      throw error;
    });
    await pruneChildren(pass, ingress, rulesOf(provider), children.filter(isOurs));
  }
}
