import { childName } from "../api/names.ts";
import { type Container, PROBE_FIELDS, PROBE_HANDLERS, type Probe, takesRequests } from "../api/pod.ts";
import type { ObjectMeta } from "../api/schema.ts";
import type { RevisionSpec, TrafficTarget } from "../api/serving.ts";
import type { Settings } from "../config/settings.ts";
import { isRecord, sameJson, unlessEmpty } from "../util/json.ts";
import { canonicalQuantity } from "../util/text/numbers.ts";
import { normalisePod } from "./normal-form.ts";

export function defaultTraffic(traffic: TrafficTarget[] = []): TrafficTarget[] {
  return traffic.map((target) => ({ latestRevision: !target.revisionName, percent: 0, ...withoutBlanks(target) }));
}

function withoutBlanks(target: TrafficTarget): TrafficTarget {
  return Object.fromEntries(Object.entries(target).filter(([, value]) => value !== ""));
}

export function defaultServiceTraffic(traffic: TrafficTarget[] | undefined): TrafficTarget[] {
  return defaultTraffic(traffic?.length ? traffic : [{ percent: 100 }]);
}

/** Fills in what the user left out. `parent` is the object that holds the spec; container names may refer to it. */
export function defaultRevisionSpec(
  given: RevisionSpec | undefined,
  parent: ObjectMeta,
  settings: Settings,
): RevisionSpec {
  const { defaults } = settings;
  const spec = structuredClone(given ?? {});
  normalisePod(spec);
  const timeout = spec.timeoutSeconds || defaults.timeoutSeconds;
  const ifShorter = (seconds: number): number | undefined => (seconds > 0 && seconds < timeout ? seconds : undefined);
  spec.timeoutSeconds = timeout;
  spec.responseStartTimeoutSeconds ??= ifShorter(defaults.responseStartTimeoutSeconds);
  spec.idleTimeoutSeconds ??= ifShorter(defaults.idleTimeoutSeconds);
  spec.containerConcurrency ??= defaults.containerConcurrency;
  spec.enableServiceLinks ??= defaults.enableServiceLinks;

  const { containers = [], initContainers = [] } = spec;
  const taken = new Set([...containers, ...initContainers].map(({ name }) => name));
  const values = {
    Name: parent.name,
    Namespace: parent.namespace ?? "",
    Labels: parent.labels,
    Annotations: parent.annotations,
  };
  nameContainers(containers, defaults.containerName(values), taken);
  nameContainers(initContainers, defaults.initContainerName(values), taken);

  for (const container of containers) {
    if (takesRequests(container, spec) && !PROBE_HANDLERS.some((handler) => container.readinessProbe?.[handler])) {
      container.readinessProbe = { ...container.readinessProbe, tcpSocket: {} };
    }
    defaultResources(container, defaults);
    defaultProbes(container);
    for (const port of container.ports ?? []) port.protocol ??= "TCP";
    for (const mount of container.volumeMounts ?? []) {
      const volume = spec.volumes?.find(({ name }) => name === mount.name);
      if (!(volume?.emptyDir || volume?.persistentVolumeClaim || volume?.ephemeral)) mount.readOnly = true;
    }
  }
  for (const container of [...containers, ...initContainers])
    harden(container, spec, settings.features.securePodDefaults);
  return spec;
}

/** Whether two specs make the same Revision, however much of each was left to defaults. */
export function sameRevisionSpec(
  a: RevisionSpec | undefined,
  b: RevisionSpec | undefined,
  parent: ObjectMeta,
  settings: Settings,
): boolean {
  return sameJson(defaultRevisionSpec(a, parent, settings), defaultRevisionSpec(b, parent, settings));
}

function nameContainers(containers: Container[], base: string, taken: Set<string | undefined>): void {
  for (const container of containers.filter(({ name }) => !name)) {
    let name = containers.length === 1 ? base : undefined;
    for (let n = 0; name === undefined || taken.has(name); n++) name = childName(base, `-${n}`);
    container.name = name;
    taken.add(name);
  }
}

function defaultResources(container: Container, defaults: Settings["defaults"]): void {
  const complete = (side: "requests" | "limits"): Record<string, string> | undefined => {
    const amounts = Object.entries({ ...defaults[side], ...container.resources?.[side] });
    return unlessEmpty(
      Object.fromEntries(amounts.map(([name, amount]) => [name, canonicalQuantity(amount) ?? String(amount)])),
    );
  };
  const [requests, limits] = [complete("requests"), complete("limits")];
  container.resources = { ...container.resources, requests, limits };
}

function defaultProbes(container: Container): void {
  const probes = PROBE_FIELDS.map((field) => container[field]).filter((probe): probe is Probe => probe !== undefined);
  for (const { httpGet, tcpSocket, grpc } of probes) {
    // Port 0 stands for the serving port.
    for (const handler of [httpGet, tcpSocket, grpc]) if (handler) handler.port ??= 0;
    if (grpc) grpc.service ??= "";
  }
  const readiness = container.readinessProbe;
  if (!readiness) return;
  readiness.successThreshold ||= 1;
  if (readiness.periodSeconds) {
    readiness.failureThreshold ||= 3;
    readiness.timeoutSeconds ||= 1;
  }
}

function harden(container: Container, pod: RevisionSpec, level: Settings["features"]["securePodDefaults"]): void {
  if (level !== "enabled" && level !== "allowrootbounded") return;
  const bindsLowPort = container.ports?.some(({ containerPort = 0 }) => containerPort < 1024);
  container.securityContext = {
    allowPrivilegeEscalation: false,
    capabilities: { drop: ["ALL"], add: bindsLowPort ? ["NET_BIND_SERVICE"] : undefined },
    runAsNonRoot: level === "enabled" && pod.securityContext?.runAsNonRoot === undefined ? true : undefined,
    ...container.securityContext,
  };
  const [inherited, own] = [pod.securityContext?.seccompProfile, container.securityContext.seccompProfile];
  if (!(isRecord(inherited) && inherited.type) && !own?.type) {
    container.securityContext.seccompProfile = { ...own, type: "RuntimeDefault" };
  }
}
