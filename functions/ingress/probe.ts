import type { Verdict } from "../../shared/api/conditions.ts";
import { type GatewayProbe, HASH_HEADER, isProbed, PROBE_ANNOTATION, PROBING } from "../../shared/api/gateway-probe.ts";
import type { Ingress } from "../../shared/api/internal.ts";
import type { Side, Site } from "../../shared/api/sites.ts";
import type { Settings } from "../../shared/config/settings.ts";
import type { Pass } from "../../shared/reconcile/pass.ts";
import type { Draft } from "../../shared/reconcile/reconciler.ts";
import { hasActivator } from "../../shared/serving/scaling/activator.ts";
import { shortHash } from "../../shared/util/json.ts";
import type { Provider } from "./provider.ts";

/** Undefined if there is nothing to probe. */
export function probeFor(
  provider: Provider,
  ingress: Ingress,
  sites: Site[],
  settings: Settings,
): GatewayProbe | undefined {
  const addressesOf = (side: Side): GatewayProbe[Side] =>
    sites.some((site) => site.side === side && site.paths.some(isProbed))
      ? provider.addresses(ingress, side, settings)
      : [];
  const [external, local] = [addressesOf("external"), addressesOf("local")];
  const hash = shortHash([ingress.metadata.uid, ingress.metadata.generation]);
  return external.length + local.length > 0 ? { version: 1, hash, external, local } : undefined;
}

export function withHash(site: Site, probe: GatewayProbe | undefined): Site {
  const paths = site.paths.map((path) =>
    probe && isProbed(path) ? { ...path, appendHeaders: { ...path.appendHeaders, [HASH_HEADER]: probe.hash } } : path,
  );
  return { ...site, paths };
}

/** LoadBalancerReady once the gateway has accepted the routes: the agent's verdict, or a request for it. */
export async function probedReadiness(
  pass: Pass,
  { status, conditions }: Draft<Ingress>,
  probe: GatewayProbe,
  accepted: Verdict,
): Promise<Verdict> {
  const [request, stored] = [JSON.stringify(probe), conditions.get("LoadBalancerReady")];
  const asked = status.annotations?.[PROBE_ANNOTATION] === request;
  status.annotations = { ...status.annotations, [PROBE_ANNOTATION]: request };
  if (asked && stored.status === "True") return stored;
  // Without an activator nothing would send a probe, or answer one.
  if (!(await pass.settings()).knap.probeGateways || !(await hasActivator(pass.api))) return accepted;
  return asked && stored.reason === PROBING.reason ? stored : PROBING;
}
