import { Endpoints } from "../../../../shared/api/kubernetes.ts";
import { ACTIVATOR_SERVICE, SYSTEM_NAMESPACE } from "../../../../shared/api/names.ts";
import { membersIn } from "../../../dataplane/activator/members.ts";
import { AGENT_NAME } from "../../../hosts/agent/settings.ts";
import { LEASE_NAME, Lease } from "../../../kubernetes/lease.ts";
import { type Check, failed, ok, skipped, warning } from "./check.ts";
import { reinstall } from "./installation.ts";

/** Four times the Lease's duration, since this machine's clock may differ from the holder's. */
const STALE_AFTER_MS = 60_000;
const LOOK_AT_PODS = `See \`kubectl -n ${SYSTEM_NAMESPACE} describe pods -l app.kubernetes.io/name=${AGENT_NAME}\`, and their logs.`;

export const checkAgent: Check = async function* ({ api, now }, detected) {
  const installation = await detected;
  const { profile, agent } = installation;
  const hasActivator = profile.dataPlane === "knap";
  if (!agent && !hasActivator) return yield skipped(`With \`knap run\`, ${profile.name} needs no agent.`);
  const endpoints = hasActivator ? await api.get(Endpoints, SYSTEM_NAMESPACE, ACTIVATOR_SERVICE) : undefined;
  const provide = "Run `knap install --agent`, or `knap run --advertise IP` with an address that pods can reach.";
  if (!agent && !endpoints) return yield warning("There is no activator, so scale does not follow load.", provide);

  if (agent) {
    const [wanted, ready] = [agent.deployment.spec.replicas ?? 1, agent.deployment.status?.readyReplicas ?? 0];
    const message = `${ready} of ${wanted} replicas are ready.`;
    if (wanted === 0)
      yield failed(message, `Run \`kubectl -n ${SYSTEM_NAMESPACE} scale deployment ${AGENT_NAME} --replicas 2\`.`);
    else if (ready < wanted) yield (ready === 0 ? failed : warning)(message, LOOK_AT_PODS);
    else yield ok(message);
  }

  const fix = agent ? LOOK_AT_PODS : provide;
  const { holderIdentity, renewTime } = (await api.get(Lease, SYSTEM_NAMESPACE, LEASE_NAME))?.spec ?? {};
  const ageMs = now() - Date.parse(renewTime ?? "");
  if (!holderIdentity || Number.isNaN(ageMs)) yield failed("Nobody holds the Lease.", fix);
  else if (ageMs > STALE_AFTER_MS)
    yield failed(`${holderIdentity} last renewed the Lease ${Math.round(ageMs / 1000)} s ago.`, fix);
  else yield ok(`${holderIdentity} leads.`);

  if (!hasActivator) return;
  const serving = membersIn(endpoints).filter(({ draining }) => !draining);
  if (!endpoints) yield failed(`The Endpoints ${ACTIVATOR_SERVICE} are missing.`, reinstall(installation));
  else if (serving.length === 0) yield failed(`The Endpoints ${ACTIVATOR_SERVICE} list no ready activator.`, fix);
  else yield ok(`The activator is listed at ${serving.map(({ ip }) => ip).join(", ")}.`);
};
