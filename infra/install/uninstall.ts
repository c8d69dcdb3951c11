import { HTTPRoute } from "../../shared/api/gateway.ts";
import { VirtualService } from "../../shared/api/istio.ts";
import { kindsWhere } from "../../shared/api/kinds.ts";
import {
  ConfigMap,
  CoreService,
  Deployment,
  Endpoints,
  Namespace,
  Secret,
  ServiceAccount,
} from "../../shared/api/kubernetes.ts";
import { controllerOf } from "../../shared/api/metadata.ts";
import { SYSTEM_NAMESPACE } from "../../shared/api/names.ts";
import { isKind, type Kind, type Resource, resourceName } from "../../shared/api/schema.ts";
import { SNAPSHOT_NAME } from "../../shared/config/snapshot.ts";
import type { ClusterApi } from "../../shared/ports/cluster.ts";
import { knativeControllerRuns } from "../../shared/serving/knative-controller.ts";
import { ApiError, UserError } from "../../shared/util/errors.ts";
import type { StringMap } from "../../shared/util/json.ts";
import { LEASE_NAME, Lease } from "../kubernetes/lease.ts";
import { poll } from "../platform/waiting.ts";
import { DEAD_LETTERS_NAME } from "../runtime/dead-letters/record.ts";
import { retireActivator } from "./activator.ts";
import { DEFINED_KINDS } from "./crds.ts";
import { type InstallReporter, isInstalledByKnap, listIfServed, MANAGED_BY_KNAP, remove, titleOf } from "./install.ts";
import {
  ClusterRole,
  ClusterRoleBinding,
  CustomResourceDefinition,
  type Manifest,
  MutatingWebhooks,
  NetworkPolicy,
  PodDisruptionBudget,
  Role,
  RoleBinding,
  ValidatingWebhooks,
} from "./kinds.ts";
import { type Discovery, reasonToKeepNamespace } from "./namespace.ts";
import { RUN_LEASE_NAME } from "./run-lease.ts";
import { RECORD_NAME } from "./takeover.ts";

/** On what connects a cluster to the cloud, as against what its applications need. */
const ATTACHED: StringMap = { "knap.dev/attached": "true" };

export function attached({ kind, object }: Manifest): Manifest {
  return {
    kind,
    object: { ...object, metadata: { ...object.metadata, labels: { ...object.metadata.labels, ...ATTACHED } } },
  };
}

const SETTLES_WITHIN_MS = 60_000;
const ACCESS_KINDS: Kind[] = [ClusterRoleBinding, RoleBinding, ClusterRole, Role, Secret, ServiceAccount];

/**
 * Takes the control plane away. Applications keep serving, and can be deleted without it.
 * Names the routed Revisions that could not be given a pod first.
 */
export async function detach(api: ClusterApi, report: InstallReporter): Promise<string[]> {
  const stranded = await retireActivator(api, report);
  await removeInstalled(api, [ValidatingWebhooks, MutatingWebhooks], MANAGED_BY_KNAP, report);
  await removeInstalled(
    api,
    [PodDisruptionBudget, Deployment, NetworkPolicy, ...ACCESS_KINDS, CoreService, ConfigMap],
    ATTACHED,
    report,
  );
  await removeNamed(api, Lease, LEASE_NAME, report);
  if (await knativeControllerRuns(api)) return stranded;
  // Last, since a function would put its finalizer back for as long as it has permission.
  for (const kind of kindsWhere(({ finalizer }) => finalizer))
    await dropFinalizers(api, kind, (finalizer) => finalizer === resourceName(kind));
  return stranded;
}

/** Removes all that knap installed. What was there before it stays, and so does what Knative has taken over. Answers as `detach`. */
export async function uninstall(
  api: ClusterApi & Discovery,
  deleteApplications: boolean,
  report: InstallReporter,
): Promise<string[]> {
  if (await api.get(ConfigMap, SYSTEM_NAMESPACE, RECORD_NAME)) {
    throw new UserError(
      "This cluster was taken over from Knative, and would be left with no control plane. Run `knap handback` first.",
    );
  }
  const handedBack = await knativeControllerRuns(api);
  const crds = handedBack ? [] : await installed(api, CustomResourceDefinition, MANAGED_BY_KNAP);
  const kinds = DEFINED_KINDS.filter((kind) => crds.some(({ metadata }) => metadata.name === resourceName(kind)));
  if (!deleteApplications) await refuseIfInUse(api, kinds);

  // While the agent still has its permissions. Applications that are about to be deleted need not be waited for.
  const stranded = await retireActivator(api, report, kinds.length > 0 ? 0 : undefined);
  await removeInstalled(api, ACCESS_KINDS, MANAGED_BY_KNAP, report);
  await detach(api, report);
  for (const name of [SNAPSHOT_NAME, DEAD_LETTERS_NAME]) await removeNamed(api, ConfigMap, name, report);
  await removeNamed(api, Lease, RUN_LEASE_NAME, report);
  if (handedBack) return [];
  await deleteObjectsOf(api, kinds);
  await removeInstalled(api, [CustomResourceDefinition, ConfigMap], MANAGED_BY_KNAP, report);
  await removeNamespace(api, report);
  return kinds.length > 0 ? [] : stranded;
}

async function refuseIfInUse(api: ClusterApi, kinds: Kind[]): Promise<void> {
  const objects = (await Promise.all(kinds.map((kind) => listIfServed(api, kind)))).flat();
  const [first] = objects;
  if (!first) return;
  const example = `${first.kind} ${[first.metadata.namespace, first.metadata.name].filter(Boolean).join("/")}`;
  throw new UserError(
    `Removing the CRDs would delete every application, such as ${example}. Nothing was changed. To go on, add --delete-applications.`,
  );
}

/** Children are deleted here as well, since the garbage collector cannot follow an owner whose CRD has gone. */
async function deleteObjectsOf(api: ClusterApi, kinds: Kind[]): Promise<void> {
  for (const kind of kinds) {
    await dropFinalizers(api, kind, (finalizer) => finalizer.endsWith(".knative.dev"));
    for (const object of await listIfServed(api, kind)) await remove(api, kind, object);
  }
  for (const kind of [HTTPRoute, VirtualService, Deployment, CoreService, Endpoints]) {
    for (const object of await listIfServed(api, kind)) {
      if (kinds.some((owner) => isKind(owner, controllerOf(object) ?? {}))) await remove(api, kind, object);
    }
  }
}

/** Repeats until a look finds none, since a pass that is under way may add one. */
async function dropFinalizers(api: ClusterApi, kind: Kind, unwanted: (finalizer: string) => boolean): Promise<void> {
  const done = await poll(SETTLES_WITHIN_MS, async () => {
    const holders = (await listIfServed(api, kind)).filter(({ metadata }) => metadata.finalizers?.some(unwanted));
    for (const object of holders) {
      const finalizers = object.metadata.finalizers?.filter((finalizer) => !unwanted(finalizer));
      await api.update(kind, { ...object, metadata: { ...object.metadata, finalizers } }).catch((error: unknown) => {
        if (!(error instanceof ApiError && error.stale)) throw error;
      });
    }
    return holders.length === 0;
  });
  if (!done)
    throw new UserError(
      `Something keeps adding finalizers to ${resourceName(kind)}. Stop \`knap run\`, and try again.`,
    );
}

async function removeNamespace(api: ClusterApi & Discovery, report: InstallReporter): Promise<void> {
  for (const namespace of await installed(api, Namespace, MANAGED_BY_KNAP)) {
    const reason = await reasonToKeepNamespace(api);
    if (reason) report("kept", `${titleOf(Namespace, namespace)}: ${reason}`);
    else await remove(api, Namespace, namespace, report);
  }
}

async function installed(api: ClusterApi, kind: Kind, labels: StringMap): Promise<Resource[]> {
  return (await api.list(kind, kind.clusterScoped ? undefined : SYSTEM_NAMESPACE, labels)).filter(isInstalledByKnap);
}

async function removeInstalled(
  api: ClusterApi,
  kinds: Kind[],
  labels: StringMap,
  report: InstallReporter,
): Promise<void> {
  for (const kind of kinds)
    for (const object of await installed(api, kind, labels)) await remove(api, kind, object, report);
}

async function removeNamed(api: ClusterApi, kind: Kind, name: string, report: InstallReporter): Promise<void> {
  const object = await api.get(kind, SYSTEM_NAMESPACE, name);
  if (object) await remove(api, kind, object, report);
}
