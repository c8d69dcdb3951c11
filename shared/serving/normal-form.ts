// Knative stores a pod as Go writes it: without the empty values that mean "unset", and with canonical quantities.
// Any other form would change when Knative next wrote a Configuration, and so make a Revision at hand-back.

import { type Container, type PodSpec, PROBE_FIELDS, PROBE_TIMINGS } from "../api/pod.ts";
import type { RevisionTemplate } from "../api/serving.ts";
import { isRecord } from "../util/json.ts";
import { canonicalQuantity } from "../util/text/numbers.ts";

export function normalTemplateMetadata(given: RevisionTemplate["metadata"]): RevisionTemplate["metadata"] {
  const metadata = { ...given };
  dropEmpty(metadata, ["name", "namespace", "labels", "annotations"]);
  return metadata;
}

/** Edits the pod in place. */
export function normalisePod(pod: PodSpec): void {
  dropEmpty(pod, ["serviceAccountName", "dnsPolicy", "priorityClassName", "schedulerName", "nodeSelector"]);
  dropEmpty(pod, ["hostIPC", "hostNetwork", "hostPID"]);
  dropEmpty(pod.securityContext, []);
  for (const toleration of pod.tolerations ?? []) dropEmpty(toleration, ["key", "operator", "value", "effect"]);
  for (const container of [...(pod.containers ?? []), ...(pod.initContainers ?? [])]) normaliseContainer(container);
  for (const { emptyDir, persistentVolumeClaim, projected } of pod.volumes ?? []) {
    dropEmpty(emptyDir, ["medium"]);
    respell(emptyDir, "sizeLimit");
    dropEmpty(persistentVolumeClaim, ["readOnly"]);
    for (const item of projected?.sources?.flatMap(({ downwardAPI }) => downwardAPI?.items) ?? []) {
      if (isRecord(item)) normaliseDivisor(item.resourceFieldRef);
    }
  }
}

function normaliseContainer(container: Container): void {
  dropEmpty(container, ["workingDir", "imagePullPolicy", "terminationMessagePath", "terminationMessagePolicy"]);
  container.resources ??= {};
  dropEmpty(container.securityContext?.capabilities, []);
  for (const port of container.ports ?? []) {
    dropEmpty(port, ["name", "protocol"]);
    port.containerPort ??= 0;
  }
  for (const mount of container.volumeMounts ?? []) dropEmpty(mount, ["readOnly", "subPath"]);
  for (const source of container.envFrom ?? []) dropEmpty(source, ["prefix"]);
  for (const variable of container.env ?? []) {
    dropEmpty(variable, ["value"]);
    normaliseDivisor(variable.valueFrom?.resourceFieldRef);
  }
  for (const probe of PROBE_FIELDS.map((field) => container[field])) {
    dropEmpty(probe, PROBE_TIMINGS);
    dropEmpty(probe?.httpGet, ["host", "path", "scheme"]);
    dropEmpty(probe?.tcpSocket, ["host"]);
  }
  for (const amounts of [container.resources?.requests, container.resources?.limits]) {
    for (const name of Object.keys(amounts ?? {})) respell(amounts, name);
  }
}

/** Removes every null and empty list, and those of `keys` that are "", 0, false or {}. */
function dropEmpty(holder: unknown, keys: readonly string[]): void {
  if (!isRecord(holder)) return;
  for (const [key, value] of Object.entries(holder)) {
    const zero = isRecord(value) ? Object.keys(value).length === 0 : !value;
    if (value === null || (Array.isArray(value) ? value.length === 0 : zero && keys.includes(key))) delete holder[key];
  }
}

function normaliseDivisor(reference: unknown): void {
  if (!isRecord(reference)) return;
  reference.divisor ??= "0";
  respell(reference, "divisor");
}

function respell(holder: Record<string, unknown> | undefined, key: string): void {
  if (holder?.[key] !== undefined) holder[key] = canonicalQuantity(String(holder[key])) ?? holder[key];
}
