import { isHostName } from "../../api/names.ts";
import { type Container, takesRequests } from "../../api/pod.ts";
import { type Problem, problem, within } from "../../api/problems.ts";
import { type RevisionSpec, revisionSpec } from "../../api/serving.ts";
import type { DefaultsSettings } from "../../config/defaults.ts";
import type { FeatureSettings } from "../../config/features.ts";
import type { Settings } from "../../config/settings.ts";
import { containerProblems, type Role } from "./container.ts";
import { containerFeatureProblems, podFeatureProblems } from "./features.ts";
import { idProblems } from "./rules.ts";
import { unknownFields } from "./unknown-fields.ts";
import { volumeProblems } from "./volumes.ts";

const SECURITY_FIELDS = ["fsGroup", "runAsGroup", "runAsNonRoot", "runAsUser", "seccompProfile", "supplementalGroups"];

/** The API server's wording of the rule, which the conformance suite expects to the letter. */
const SUBDOMAIN_RULE =
  "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', " +
  "and must start and end with an alphanumeric character (e.g. 'example.com', regex used for validation is " +
  "'[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*')";

/** Checks a defaulted spec. Paths are relative to it. */
export function* revisionSpecProblems(spec: RevisionSpec, settings: Settings): Iterable<Problem> {
  // Knative's own CRDs keep whatever an init container holds, such as a hostPort.
  yield* unknownFields(revisionSpec, spec);
  yield* podFeatureProblems(spec, settings.features);
  yield* containersProblems(spec, settings.features);
  yield* volumeProblems(spec, settings.features);
  yield* within("securityContext", securityProblems(spec));
  yield* limitProblems(spec, settings.defaults);
  if (spec.serviceAccountName && !isHostName(spec.serviceAccountName)) {
    yield { ...problem("serviceAccountName", SUBDOMAIN_RULE), invalidValue: spec.serviceAccountName };
  }
  if (spec.automountServiceAccountToken) {
    yield problem("automountServiceAccountToken", "can only be false; leave it out to follow the service account");
  }
}

function* containersProblems(spec: RevisionSpec, features: FeatureSettings): Iterable<Problem> {
  const { containers = [], initContainers = [] } = spec;
  const ports = containers.flatMap((container) => container.ports ?? []);
  if (containers.length === 0) yield problem("containers", "needs at least one container");
  else if (ports.length > 1) yield problem("containers[*].ports", "only one port can be served");
  else if (ports.length === 0 && containers.length > 1)
    yield problem("containers[*].ports", "give a port to the container that serves requests");

  function* problemsOf(container: Container, role: Role, rivals: Container[]): Iterable<Problem> {
    if (rivals.some(({ name }) => name === container.name)) yield problem("name", `"${container.name}" is used twice`);
    yield* containerProblems(container, role, spec);
    yield* containerFeatureProblems(container, features);
  }
  for (const [index, container] of containers.entries()) {
    const role = takesRequests(container, spec) ? "serving" : "sidecar";
    yield* within(`containers[${index}]`, problemsOf(container, role, containers.slice(0, index)));
  }
  for (const [index, container] of initContainers.entries()) {
    yield* within(`initContainers[${index}]`, problemsOf(container, "init", containers), `containers[${index}]`);
  }
}

function* securityProblems({ securityContext = {} }: RevisionSpec): Iterable<Problem> {
  for (const field of Object.keys(securityContext).filter((field) => !SECURITY_FIELDS.includes(field))) {
    if (securityContext[field]) yield problem(field, "cannot be set, whatever config-features allows");
  }
  for (const field of ["runAsUser", "runAsGroup", "fsGroup"]) yield* idProblems(field, securityContext[field]);
  for (const [index, id] of [securityContext.supplementalGroups].flat().entries()) {
    yield* idProblems(`supplementalGroups[${index}]`, id);
  }
}

export function* limitProblems(
  { timeoutSeconds = 0, containerConcurrency = 0 }: RevisionSpec,
  limits: DefaultsSettings,
): Iterable<Problem> {
  const ranges = [
    ["timeoutSeconds", timeoutSeconds, 0, limits.maxTimeoutSeconds],
    ["containerConcurrency", containerConcurrency, limits.allowZeroConcurrency ? 0 : 1, limits.maxContainerConcurrency],
  ] as const;
  for (const [field, value, min, max] of ranges) {
    if (value < min || value > max)
      yield problem(field, `${value} is not between ${min} and ${max}, the range that config-defaults allows`);
  }
}
