// What Kubernetes will say to a template's pods. As in Knative, only a dry run is refused for it.

import { Pod } from "../../shared/api/kubernetes.ts";
import { LABEL } from "../../shared/api/metadata.ts";
import { isDnsLabel, USER_PORT } from "../../shared/api/names.ts";
import { type Container, type PodSpec, takesRequests } from "../../shared/api/pod.ts";
import { describeProblems, type Problem, problem, within } from "../../shared/api/problems.ts";
import type { Configuration, RevisionSpec } from "../../shared/api/serving.ts";
import type { ClusterApi } from "../../shared/ports/cluster.ts";
import { defaultRevisionSpec } from "../../shared/serving/defaults.ts";
import { negativeTimings } from "../../shared/serving/validation/probes.ts";
import { oneOf } from "../../shared/serving/validation/rules.ts";
import { ApiError } from "../../shared/util/errors.ts";
import { ownField, sameJson } from "../../shared/util/json.ts";
import { parseQuantity } from "../../shared/util/text/numbers.ts";
import type { Submission } from "./policy.ts";

/** Refusals that say nothing about the pod. */
const CANNOT_ASK = /cannot create resource "pods"|does not support dry run/;

export async function dryRunProblems(submission: Submission<Configuration>, api: ClusterApi): Promise<Problem[]> {
  const { object, old, namespace, dryRun } = submission;
  const triedAsService = object.kind === "Configuration" && object.metadata.labels?.[LABEL.service];
  if (!dryRun || triedAsService || (old && sameJson(old.spec?.template, object.spec?.template))) return [];
  const refusal = (cause: string): Problem[] => [
    problem("spec.template", `Kubernetes would refuse its pods: ${cause}`),
  ];
  const spec = podSpecOf(submission);
  try {
    await api.create(Pod, { metadata: { namespace, name: "", generateName: "dry-run-" }, spec }, { dryRun: true });
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    if (error.refused && !CANNOT_ASK.test(error.message)) return refusal(error.message);
  }
  // knap does not ask for permission to create pods, which RBAC cannot limit to dry runs. These rules need none.
  const faults = [...within("spec", podFaults(spec))];
  return faults.length > 0 ? refusal(describeProblems(faults)) : [];
}

export function* podWarnings(submission: Submission<Configuration>): Iterable<Problem> {
  if (submission.dryRun) return;
  for (const { paths, message } of within("spec.template.spec", podFaults(podSpecOf(submission)))) {
    yield problem(paths, `${message}, so Kubernetes will refuse the pods`);
  }
}

function podSpecOf({ object, settings }: Submission<Configuration>): PodSpec {
  const spec: RevisionSpec = defaultRevisionSpec(object.spec?.template?.spec, object.metadata, settings);
  for (const field of [
    "containerConcurrency",
    "timeoutSeconds",
    "responseStartTimeoutSeconds",
    "idleTimeoutSeconds",
  ] as const) {
    delete spec[field];
  }
  for (const container of spec.containers ?? []) {
    // A probe over the network may leave out its port, and does not reach the pod as it is written.
    if (!container.readinessProbe?.exec) delete container.readinessProbe;
    if (!takesRequests(container, spec)) continue;
    const containerPort = container.ports?.[0]?.containerPort || 8080;
    container.ports = [{ name: USER_PORT, containerPort }];
    const liveness = container.livenessProbe?.httpGet ?? container.livenessProbe?.tcpSocket;
    if (liveness) liveness.port = containerPort;
  }
  return spec;
}

function* podFaults(pod: PodSpec): Iterable<Problem> {
  for (const list of ["containers", "initContainers"] as const) {
    const containers = pod[list] ?? [];
    for (const [index, container] of containers.entries()) {
      if (list === "initContainers" && containers.findIndex(({ name }) => name === container.name) < index)
        yield problem(`${list}[${index}].name`, `"${container.name}" is used twice`);
      yield* within(`${list}[${index}]`, containerFaults(container));
    }
  }
}

function* containerFaults(container: Container): Iterable<Problem> {
  const { name = "", resources = {} } = container;
  if (!isDnsLabel(name)) yield problem("name", `"${name}" must be lower-case letters, digits and dashes`);
  yield* oneOf("imagePullPolicy", container.imagePullPolicy, ["Always", "IfNotPresent", "Never"]);
  for (const [resource, amount] of Object.entries(resources.requests ?? {})) {
    const limit = parseQuantity(ownField(resources.limits, resource) ?? "");
    if (limit !== undefined && (parseQuantity(amount) ?? 0n) > limit)
      yield problem("resources.requests", `${resource} is above its limit`);
  }
  for (const field of ["livenessProbe", "startupProbe"] as const) {
    const probe = container[field] ?? {};
    yield* within(field, negativeTimings(probe));
    if ((probe.successThreshold ?? 1) > 1) yield problem(`${field}.successThreshold`, "must be 1");
  }
}
