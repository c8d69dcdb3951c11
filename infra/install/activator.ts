// The activator's Service. While its Endpoints exist, Revisions may scale to zero.
import { conditionOf } from "../../shared/api/conditions.ts";
import { PodAutoscaler, ServerlessService, servicePort, VIA_ACTIVATOR } from "../../shared/api/internal.ts";
import { CoreService, Endpoints } from "../../shared/api/kubernetes.ts";
import { ACTIVATOR_SERVICE, SYSTEM_NAMESPACE } from "../../shared/api/names.ts";
import { may, type Permission } from "../../shared/api/permissions.ts";
import type { Kind } from "../../shared/api/schema.ts";
import type { ClusterApi } from "../../shared/ports/cluster.ts";
import { UserError } from "../../shared/util/errors.ts";
import { membersIn } from "../dataplane/activator/members.ts";
import { PeerClient } from "../dataplane/activator/peers.ts";
import { poll } from "../platform/waiting.ts";
import { type InstallReporter, installManifests, isInstalledByKnap, remove } from "./install.ts";

export const ACTIVATOR_SERVICE_PERMISSIONS: Permission[] = [CoreService, Endpoints].map((kind) => ({
  ...may(kind, "get", "create", "update", "delete"),
  namespace: SYSTEM_NAMESPACE,
}));

const metadata = { namespace: SYSTEM_NAMESPACE, name: ACTIVATOR_SERVICE };

/** The replicas list themselves in the Endpoints. */
export async function installActivatorService(api: ClusterApi, report: InstallReporter): Promise<void> {
  const live = await api.get(CoreService, SYSTEM_NAMESPACE, ACTIVATOR_SERVICE);
  if (live && !isOurs(live)) {
    throw new UserError(
      `The Service ${SYSTEM_NAMESPACE}/${ACTIVATOR_SERVICE} is not knap's. Delete it if Knative's activator has gone, or use the profile drop-in.`,
    );
  }
  const ports = ["http1", "h2c"].map(servicePort);
  const service = { metadata, spec: { clusterIP: "None", ports } };
  await installManifests(
    api,
    [
      { kind: CoreService, object: service },
      { kind: Endpoints, object: { metadata } },
    ],
    report,
  );
}

/**
 * Takes knap's activator out of service: every routed Revision gets a pod, and an address that leads straight to it.
 * Names those for which a running agent had not managed that in time.
 */
export async function retireActivator(api: ClusterApi, report: InstallReporter, withinMs = 120_000): Promise<string[]> {
  const service = await api.get(CoreService, SYSTEM_NAMESPACE, ACTIVATOR_SERVICE);
  if (service && !isOurs(service)) return [];
  const endpoints = await api.get(Endpoints, SYSTEM_NAMESPACE, ACTIVATOR_SERVICE);
  const removed = [await removeOwn(api, Endpoints, report), await removeOwn(api, CoreService, report)];
  if (!removed.includes(true)) return [];
  let dependent: string[] = [];
  await poll(membersIn(endpoints).length > 0 ? withinMs : 0, async () => {
    dependent = await dependentRevisions(api);
    return dependent.length === 0;
  });
  return dependent;
}

/** Whether any listed replica answers from here. */
export async function activatorRuns(api: ClusterApi): Promise<boolean> {
  const endpoints = await api.get(Endpoints, SYSTEM_NAMESPACE, ACTIVATOR_SERVICE);
  const client = new PeerClient();
  const answers = await Promise.allSettled(
    membersIn(endpoints).map(({ ip, ports }) =>
      client.read({ host: ip, port: ports.peers }, endpoints?.metadata.uid, false),
    ),
  );
  client.close();
  return answers.some(({ status }) => status === "fulfilled");
}

/** Applying Knative's manifests over ours keeps our mark, but adds a selector. */
function isOurs(service: CoreService): boolean {
  return isInstalledByKnap(service) && !service.spec.selector;
}

async function removeOwn(api: ClusterApi, kind: Kind, report: InstallReporter): Promise<boolean> {
  const live = await api.get(kind, SYSTEM_NAMESPACE, ACTIVATOR_SERVICE);
  if (!live || !isInstalledByKnap(live)) return false;
  await remove(api, kind, live, report);
  return true;
}

async function dependentRevisions(api: ClusterApi): Promise<string[]> {
  const direct = (await api.list(ServerlessService, undefined))
    .filter((sks) => conditionOf(sks)?.status === "True")
    .filter((sks) => conditionOf(sks, VIA_ACTIVATOR)?.status === "False")
    .map(({ metadata }) => `${metadata.namespace}/${metadata.name}`);
  return (await api.list(PodAutoscaler, undefined))
    .filter(({ spec }) => spec?.reachability === "Reachable")
    .map(({ metadata }) => `${metadata.namespace}/${metadata.name}`)
    .filter((name) => !direct.includes(name));
}
