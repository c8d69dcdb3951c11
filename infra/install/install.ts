import { conditionOf } from "../../shared/api/conditions.ts";
import { ConfigMap, Namespace, ServiceAccount } from "../../shared/api/kubernetes.ts";
import { SYSTEM_NAMESPACE } from "../../shared/api/names.ts";
import { may, type Permission } from "../../shared/api/permissions.ts";
import { type Kind, type KnativeResource, type Resource, resourceName } from "../../shared/api/schema.ts";
import type { KnapSettings } from "../../shared/config/knap.ts";
import { CONFIG_MAP_NAMES, type ConfigData } from "../../shared/config/settings.ts";
import type { ClusterApi } from "../../shared/ports/cluster.ts";
import { isUnserved, UserError } from "../../shared/util/errors.ts";
import { isRecord, matchesLabels, sameJson, shortHash } from "../../shared/util/json.ts";
import { poll } from "../platform/waiting.ts";
import { liveSettings } from "./compatibility.ts";
import { buildCrds } from "./crds.ts";
import {
  type AnyResource,
  ClusterRole,
  ClusterRoleBinding,
  CustomResourceDefinition,
  type Manifest,
  Role,
  RoleBinding,
} from "./kinds.ts";
import { ACCOUNT, accountManifests, userRoleManifests } from "./rbac.ts";

/** Marks what knap installed, with a hash of it, so that a later version can tell its own objects and upgrade them. */
const INSTALLED = "knap.dev/installed";
export const MANAGED_BY_KNAP = { "app.kubernetes.io/managed-by": "knap" };
const ESTABLISHED_WITHIN_MS = 30_000;

/** Checked first, so that a missing permission does not leave half an installation. */
export const INSTALLATION_PERMISSIONS: Permission[] = [
  ...[CustomResourceDefinition, ClusterRole, ClusterRoleBinding, Namespace].map((kind) => may(kind, "get", "create")),
  ...[ConfigMap, ServiceAccount, Role, RoleBinding].map((kind) => ({
    ...may(kind, "get", "create"),
    namespace: SYSTEM_NAMESPACE,
  })),
];

export type Outcome = "created" | "upgraded" | "repaired" | "updated" | "kept" | "deleted";
export type InstallReporter = (outcome: Outcome, what: string) => void;

/** Puts the CRDs, the ConfigMaps and an account with the permissions that config-knap calls for in a cluster. Safe to repeat. */
export async function install(
  api: ClusterApi,
  permissionsFor: (switches: KnapSettings) => readonly Permission[],
  report: InstallReporter,
  config?: ConfigData,
): Promise<void> {
  await installManifests(api, baseParts(config), report);
  await setEntries(api, config ?? {}, report);
  await installManifests(api, accountManifests(ACCOUNT, permissionsFor((await liveSettings(api)).knap)), report);
}

/** These were asked for by name, so they are set even in a ConfigMap that someone else made. */
async function setEntries(api: ClusterApi, config: ConfigData, report: InstallReporter): Promise<void> {
  for (const [name, entries] of Object.entries(config)) {
    const live = await api.get(ConfigMap, SYSTEM_NAMESPACE, name);
    const data = { ...live?.data, ...entries };
    if (!live || sameJson(data, live.data)) continue;
    report("updated", titleOf(ConfigMap, await api.update(ConfigMap, { ...live, data })));
  }
}

/** What a cluster needs wherever the functions run. `config` holds entries for the ConfigMaps. */
export function baseParts(config: ConfigData = {}): Manifest[] {
  return [
    { kind: Namespace, object: { metadata: { name: SYSTEM_NAMESPACE } } },
    ...buildCrds().map((object) => ({ kind: CustomResourceDefinition, object })),
    ...CONFIG_MAP_NAMES.map((name) => ({
      kind: ConfigMap,
      object: { metadata: { namespace: SYSTEM_NAMESPACE, name }, data: config[name] },
    })),
    ...userRoleManifests(),
  ];
}

export async function installManifests(api: ClusterApi, parts: Manifest[], report: InstallReporter): Promise<void> {
  for (const part of parts) report(await installManifest(api, part), titleOf(part.kind, part.object));
  for (const { kind, object } of parts)
    if (kind === CustomResourceDefinition) await untilEstablished(api, object.metadata.name);
}

export function titleOf(kind: Kind, { metadata }: Resource): string {
  return `${resourceName(kind)}/${metadata.name}`;
}

export function isInstalledByKnap({ metadata }: Resource): boolean {
  return metadata.annotations?.[INSTALLED] !== undefined;
}

/** Whether knap installed it, but not as `wanted`. */
export function isOutdated(live: Resource, wanted: Resource): boolean {
  return isInstalledByKnap(live) && live.metadata.annotations?.[INSTALLED] !== shortHash(wanted);
}

/**
 * Creates, upgrades or repairs a part. It never changes an object that someone else made, and keeps the labels, the
 * annotations and the entries of a ConfigMap that the part does not set.
 */
export async function installManifest(api: ClusterApi, { kind, object }: Manifest): Promise<Outcome> {
  const { namespace, name } = object.metadata;
  const hash = shortHash(object);
  const live = await api.get(kind, namespace, name);
  if (live && !isMaintained(live, object)) return "kept";

  const metadata = {
    ...object.metadata,
    ...live?.metadata,
    labels: { ...live?.metadata.labels, ...object.metadata.labels, ...MANAGED_BY_KNAP },
    annotations: { ...live?.metadata.annotations, ...object.metadata.annotations, [INSTALLED]: hash },
  };
  const kept =
    live && "data" in live && isRecord(live.data)
      ? { data: { ...live.data, ...(isRecord(object.data) && object.data) } }
      : {};
  if (!live) {
    await api.create(kind, { ...object, metadata });
    return "created";
  }
  const next = { ...live, ...object, ...kept, metadata };
  // A spec differs by the server's defaults, so only its generation shows that nobody has edited it.
  const unedited = "spec" in live && live.metadata.generation === 1 ? { spec: live.spec } : {};
  if (sameJson({ ...next, ...unedited }, live)) return "kept";
  const stored = await replace(api, kind, live, next);
  if (stored.metadata.resourceVersion === live.metadata.resourceVersion) return "kept";
  return isOutdated(live, object) ? "upgraded" : "repaired";
}

/** Either mark will do, since an edit may have cost the other. Knative's manifests, applied over ours, keep both. */
function isMaintained(live: Resource, wanted: Resource): boolean {
  const { labels } = live.metadata;
  if (labels?.["app.kubernetes.io/name"] === "knative-serving") return isOutdated(live, wanted);
  return isInstalledByKnap(live) || matchesLabels(labels, MANAGED_BY_KNAP);
}

async function replace(api: ClusterApi, kind: Kind, live: AnyResource, next: AnyResource): Promise<Resource> {
  if (sameJson(live.roleRef, next.roleRef)) return api.update(kind, next);
  // A binding's role cannot be changed.
  await remove(api, kind, live);
  return api.create(kind, { ...next, metadata: { ...next.metadata, uid: undefined, resourceVersion: undefined } });
}

/** By UID alone: a status that has changed since is no reason to keep it. */
export async function remove(api: ClusterApi, kind: Kind, object: Resource, report?: InstallReporter): Promise<void> {
  await api.delete(kind, { metadata: { ...object.metadata, resourceVersion: undefined } });
  report?.("deleted", titleOf(kind, object));
}

export async function untilEstablished(api: ClusterApi, crdName: string): Promise<void> {
  const established = await poll(ESTABLISHED_WITHIN_MS, async () => {
    const crd: KnativeResource | undefined = await api.get(CustomResourceDefinition, undefined, crdName);
    return conditionOf(crd, "Established")?.status === "True";
  });
  if (established) return;
  throw new UserError(
    `The API server has not accepted the CRD ${crdName}. See why with: kubectl describe crd ${crdName}`,
  );
}

export function listIfServed(api: ClusterApi, kind: Kind, namespace?: string): Promise<Resource[]> {
  return api.list(kind, namespace).catch((error: unknown) => {
    if (isUnserved(error)) return [];
    throw error;
  });
}
