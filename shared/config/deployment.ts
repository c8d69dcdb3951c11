import { z } from "zod";
import { isHostName } from "../api/names.ts";
import { definedEntries, type StringMap } from "../util/json.ts";
import type { ConfigReader } from "./reader.ts";

const SECOND = 1000;

export const SIDECAR_RESOURCES = ["cpu", "memory", "ephemeral-storage"] as const;

export interface SidecarSettings {
  image: string | undefined;
  requests: StringMap;
  limits: StringMap;
  tokenAudiences: string[];
  /** Variables that are handed to the sidecar as they were written. */
  tls: StringMap;
}

export interface DeploymentSettings {
  progressDeadlineMs: number;
  spreadOverNodes: boolean;
  /** True where nodes are added on demand, so that a pod which fits nowhere has not failed. */
  alwaysSchedulable: boolean;
  unresolvedRegistries: string[];
  resolutionTimeoutMs: number;
  /** Most specific first. An empty name means the cluster's default. */
  runtimeClasses: { name: string; selector: StringMap }[];
  sidecar: SidecarSettings;
}

export function readDeployment(map: ConfigReader): DeploymentSettings {
  const progressDeadlineMs = map.duration(spelt(map, "progress-deadline"), 600 * SECOND);
  map.check(
    progressDeadlineMs > 0 && progressDeadlineMs % SECOND === 0,
    "progress-deadline",
    "must be whole seconds, above 0",
  );
  const resolutionTimeoutMs = map.duration(spelt(map, "digest-resolution-timeout"), 10 * SECOND);
  map.check(resolutionTimeoutMs > 0, "digest-resolution-timeout", "must be above 0");
  const spread = "prefer-spread-revision-over-nodes";
  return {
    progressDeadlineMs,
    spreadOverNodes: map.choice("default-affinity-type", spread, [spread, "none"]) === spread,
    alwaysSchedulable: map.flag("pod-is-always-schedulable", false),
    unresolvedRegistries: listOf(
      map.verbatim(spelt(map, "registries-skipping-tag-resolving")) ?? "kind.local,ko.local,dev.local",
    ),
    resolutionTimeoutMs,
    runtimeClasses: readRuntimeClasses(map),
    sidecar: readSidecar(map),
  };
}

/** Older installations spell this map's keys in camelCase, such as `queueSidecarCPURequest`. */
function spelt(map: ConfigReader, key: string): string {
  const keys = map.keys();
  return keys.includes(key) ? key : (keys.find((other) => other.toLowerCase() === key.replaceAll("-", "")) ?? key);
}

function listOf(text: string): string[] {
  return [...new Set(text.split(",").map((entry) => entry.trim()))].filter(Boolean).sort();
}

function readSidecar(map: ConfigReader): SidecarSettings {
  const amounts = (side: string): StringMap =>
    definedEntries(
      Object.fromEntries(
        SIDECAR_RESOURCES.map((name) => [name, map.quantity(spelt(map, `queue-sidecar-${name}-${side}`))]),
      ),
    );
  const passed = (name: string): string => map.verbatim(`queue-sidecar-${name}`) ?? "";
  return {
    image: map.text(spelt(map, "queue-sidecar-image")),
    requests: { cpu: "25m", ...amounts("request") },
    limits: amounts("limit"),
    tokenAudiences: listOf(passed("token-audiences")),
    tls: {
      ROOT_CA: passed("rootca"),
      QUEUE_PROXY_TLS_MIN_VERSION: passed("tls-min-version"),
      QUEUE_PROXY_TLS_MAX_VERSION: passed("tls-max-version"),
      QUEUE_PROXY_TLS_CIPHER_SUITES: passed("tls-cipher-suites"),
      QUEUE_PROXY_TLS_CURVE_PREFERENCES: passed("tls-curve-preferences"),
    },
  };
}

const runtimeClassEntry = z.preprocess(
  (entry) => entry || {},
  z.object({ selector: z.record(z.string(), z.string()).default({}) }),
);

function readRuntimeClasses(map: ConfigReader): DeploymentSettings["runtimeClasses"] {
  const entries = map.yaml(
    "runtime-class-name",
    {},
    z.record(z.string(), runtimeClassEntry),
    '"gvisor: {selector: {sandbox: "yes"}}"',
  );
  const classes = Object.entries(entries).map(([name, { selector }]) => ({ name, selector }));
  for (const { name } of classes)
    map.check(name === "" || isHostName(name), "runtime-class-name", `"${name}" is not a valid name`);
  const specificity = ({ selector }: { selector: StringMap }): number => Object.keys(selector).length;
  return classes.sort((a, b) => specificity(b) - specificity(a) || (a.name < b.name ? -1 : 1));
}
