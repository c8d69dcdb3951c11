import { problem } from "../api/problems.ts";
import type { ConfigReader } from "./reader.ts";

export interface FeatureSettings {
  securePodDefaults: "disabled" | "allowed" | "enabled" | "allowrootbounded";
  /** The flags that are enabled or allowed. */
  permitted: ReadonlySet<string>;
  /** The flags that are enabled, and so take effect unasked. */
  enabled: ReadonlySet<string>;
}

const ON_BY_DEFAULT = ["multi-container", "kubernetes.podspec-volumes-emptydir"];

const POD_SPEC_FLAGS = [
  "affinity",
  "dnsconfig",
  "dnspolicy",
  "fieldref",
  "hostaliases",
  "hostipc",
  "hostnetwork",
  "hostpid",
  "init-containers",
  "nodeselector",
  "persistent-volume-claim",
  "persistent-volume-write",
  "priorityclassname",
  "runtimeclassname",
  "schedulername",
  "securitycontext",
  "shareprocessnamespace",
  "tolerations",
  "topologyspreadconstraints",
  "volumes-csi",
  "volumes-ephemeral",
  "volumes-hostpath",
  "volumes-image",
  "volumes-mount-propagation",
];

const FLAGS = [
  ...ON_BY_DEFAULT,
  ...POD_SPEC_FLAGS.map((name) => `kubernetes.podspec-${name}`),
  "autodetect-http2",
  "kubernetes.containerspec-addcapabilities",
  "multi-container-probing",
  "queueproxy.mount-podinfo",
  "queueproxy.resource-defaults",
  "tag-header-based-routing",
];

export function readFeatures(map: ConfigReader): FeatureSettings {
  const stateOf = new Map(
    FLAGS.map((flag) => [
      flag,
      readState(map, flag, ON_BY_DEFAULT.includes(flag) ? "enabled" : "disabled", ["enabled", "allowed", "disabled"]),
    ]),
  );
  return {
    securePodDefaults: readState(map, "secure-pod-defaults", "disabled", ["enabled", "allowrootbounded", "disabled"]),
    enabled: new Set(FLAGS.filter((flag) => stateOf.get(flag) === "enabled")),
    permitted: new Set(FLAGS.filter((flag) => stateOf.get(flag) !== "disabled")),
  };
}

/** Knative ignores a word that it does not know, so a cluster that is taken over may hold one. */
function readState<State extends string>(
  map: ConfigReader,
  key: string,
  fallback: State,
  states: readonly State[],
): State {
  const text = map.text(key);
  const state = states.find((word) => word === text?.toLowerCase());
  if (text !== undefined && !state) {
    map.warnings.push(
      problem(`data.${key}`, `"${text}" is not one of ${states.join(", ")}, so the flag stays ${fallback}`),
    );
  }
  return state ?? fallback;
}
