// The pod fields that an operator must allow in config-features.
import {
  type Container,
  type PodSpec,
  PROBE_FIELDS,
  PROBE_TIMINGS,
  takesRequests,
  type Volume,
} from "../../api/pod.ts";
import { type Problem, problem } from "../../api/problems.ts";
import type { FeatureSettings } from "../../config/features.ts";
import { sameJson } from "../../util/json.ts";

const POD_FIELDS = [
  "affinity",
  "dnsConfig",
  "dnsPolicy",
  "hostAliases",
  "hostIPC",
  "hostNetwork",
  "hostPID",
  "nodeSelector",
  "priorityClassName",
  "runtimeClassName",
  "schedulerName",
  "securityContext",
  "shareProcessNamespace",
  "tolerations",
  "topologySpreadConstraints",
] as const;

export const GATED_VOLUME_SOURCES = [
  "csi",
  "emptyDir",
  "ephemeral",
  "hostPath",
  "image",
  "persistentVolumeClaim",
] as const;

/** Fields that are in use, and the flag that they need. For most flags, `allowed` is not enough. */
type Use = [paths: string | string[], flag: string, state?: "permitted"];

export function podFeatureProblems(pod: PodSpec, features: FeatureSettings): Iterable<Problem> {
  return unmet(usesOf(pod, features.securePodDefaults !== "disabled"), features);
}

/** Paths are relative to the container. */
export function containerFeatureProblems(container: Container, features: FeatureSettings): Iterable<Problem> {
  return unmet(containerUses(container, features.securePodDefaults !== "disabled"), features);
}

function* unmet(uses: Iterable<Use>, features: FeatureSettings): Iterable<Problem> {
  for (const [paths, flag, state] of uses) {
    if (!features[state ?? "enabled"].has(flag))
      yield problem(paths, `needs "${flag}: enabled" in the ConfigMap config-features`);
  }
}

function* usesOf(pod: PodSpec, hardened: boolean): Iterable<Use> {
  for (const field of POD_FIELDS.filter((field) => pod[field] !== undefined)) {
    const paths = field === "securityContext" ? gatedSecurityFields(pod, hardened) : [field];
    if (paths.length > 0) yield [paths, `kubernetes.podspec-${field.toLowerCase()}`, "permitted"];
  }
  const { containers = [], initContainers = [], volumes = [] } = pod;
  if (containers.length > 1) yield ["containers", "multi-container"];
  if (initContainers.length > 0) yield ["initContainers", "kubernetes.podspec-init-containers"];
  for (const [index, volume] of volumes.entries()) yield* volumeUses(volume, `volumes[${index}]`);
  for (const [index, container] of containers.entries()) {
    if (takesRequests(container, pod)) continue;
    for (const field of PROBE_FIELDS.filter((field) => container[field])) {
      const path = `containers[${index}].${field}`;
      const timings = PROBE_TIMINGS.filter((timing) => container[field]?.[timing]);
      yield [[path, ...timings.map((timing) => `${path}.${timing}`)], "multi-container-probing"];
    }
  }
}

/** A container takes most of the same settings without a flag, so each one that is to be moved is named. */
function gatedSecurityFields({ securityContext = {} }: PodSpec, hardened: boolean): string[] {
  const isStockProfile = (value: unknown): boolean =>
    ["RuntimeDefault", "Unconfined"].some((type) => sameJson(value, { type }));
  const parts = Object.entries(securityContext)
    .filter(([key, value]) => !(hardened && key === "seccompProfile" && isStockProfile(value)))
    .map(([key]) => `securityContext.${key}`);
  return hardened ? parts : ["securityContext", ...parts];
}

export function volumeFlag(source: (typeof GATED_VOLUME_SOURCES)[number]): string {
  return `kubernetes.podspec-${source === "persistentVolumeClaim" ? "persistent-volume-claim" : `volumes-${source.toLowerCase()}`}`;
}

function* volumeUses(volume: Volume, path: string): Iterable<Use> {
  for (const source of GATED_VOLUME_SOURCES) if (volume[source]) yield [`${path}.${source}`, volumeFlag(source)];
  if (volume.persistentVolumeClaim && !volume.persistentVolumeClaim.readOnly) {
    yield [`${path}.persistentVolumeClaim.readOnly`, "kubernetes.podspec-persistent-volume-write"];
  }
}

function* containerUses({ env = [], volumeMounts = [], securityContext }: Container, hardened: boolean): Iterable<Use> {
  for (const [index, { valueFrom }] of env.entries()) {
    for (const source of ["fieldRef", "resourceFieldRef"] as const) {
      if (valueFrom?.[source]) yield [`env[${index}].valueFrom.${source}`, "kubernetes.podspec-fieldref", "permitted"];
    }
  }
  for (const [index, { mountPropagation }] of volumeMounts.entries()) {
    if (mountPropagation !== undefined)
      yield [`volumeMounts[${index}].mountPropagation`, "kubernetes.podspec-volumes-mount-propagation"];
  }
  const added = securityContext?.capabilities?.add ?? [];
  // The secure defaults add that one capability themselves.
  if (added.length > 0 && !(hardened && sameJson(added, ["NET_BIND_SERVICE"]))) {
    yield ["securityContext.capabilities.add", "kubernetes.containerspec-addcapabilities"];
  }
}
