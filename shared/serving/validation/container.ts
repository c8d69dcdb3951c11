import { HELPER_NAME } from "../../api/helper.ts";
import type { Container, PodSpec, Volume } from "../../api/pod.ts";
import { type Problem, problem, within } from "../../api/problems.ts";
import { parseImageReference } from "../../util/text/image.ts";
import { parseQuantity } from "../../util/text/numbers.ts";
import { probeProblems } from "./probes.ts";
import { exactlyOne, idProblems, oneOf } from "./rules.ts";

// What Knative's sidecar and knap's helper use.
const RESERVED_NAMES = ["queue-proxy", HELPER_NAME];
const RESERVED_PORTS = [8008, 8012, 8013, 8022, 9090, 9091];
const RESERVED_PATHS = ["/", "/dev", "/dev/log"];
const IDENTITY_VARIABLES = ["K_SERVICE", "K_CONFIGURATION", "K_REVISION"];

export type Role = "serving" | "sidecar" | "init";

/** Paths are relative to the container. */
export function* containerProblems(container: Container, role: Role, { volumes = [] }: PodSpec): Iterable<Problem> {
  const { name, image, securityContext = {} } = container;
  if (name && RESERVED_NAMES.includes(name)) yield problem("name", `"${name}" is reserved`);
  if (!image) yield problem("image", "is required");
  else if (!parseImageReference(image))
    yield problem("image", `"${image}" is not an image reference such as example.com/app:1`);

  if (securityContext.privileged) yield problem("securityContext.privileged", "cannot be true");
  for (const field of ["runAsUser", "runAsGroup"] as const)
    yield* idProblems(`securityContext.${field}`, securityContext[field]);
  yield* oneOf("terminationMessagePolicy", container.terminationMessagePolicy, ["File", "FallbackToLogsOnError"]);
  yield* portProblems(container, role);
  yield* environmentProblems(container, role === "serving");
  yield* resourceProblems(container);
  yield* mountProblems(container, volumes);
  yield* probeProblems(container, role);
}

function* portProblems({ ports = [] }: Container, role: Role): Iterable<Problem> {
  for (const { name, containerPort = 0, protocol } of ports) {
    if (RESERVED_PORTS.includes(containerPort)) yield problem("ports.containerPort", `${containerPort} is reserved`);
    if (containerPort < 0 || containerPort > 65535)
      yield problem("ports.containerPort", `${containerPort} is not a port`);
    if (role === "init") continue;
    if (name && name !== "http1" && name !== "h2c")
      yield problem("ports", `a port's name gives its protocol, http1 or h2c, not "${name}"`);
    if (protocol && protocol !== "TCP") yield problem("ports.protocol", "must be TCP");
  }
}

function* environmentProblems({ env = [], envFrom = [] }: Container, serves: boolean): Iterable<Problem> {
  const reserved = serves ? [...IDENTITY_VARIABLES, "PORT"] : IDENTITY_VARIABLES;
  for (const [index, { name }] of env.entries()) {
    if (!name) yield problem(`env[${index}].name`, "is required");
    else if (reserved.includes(name))
      yield problem(`env[${index}].name`, `${name} is set for you, and cannot be overridden`);
  }
  for (const source of envFrom) yield* within("envFrom", exactlyOne(source, ["configMapRef", "secretRef"]));
}

function* resourceProblems({ resources = {} }: Container): Iterable<Problem> {
  for (const side of ["requests", "limits"] as const) {
    for (const [name, amount] of Object.entries(resources[side] ?? {})) {
      if (parseQuantity(amount) === undefined)
        yield problem(`resources.${side}.${name}`, `"${amount}" is not a quantity such as 100m or 256Mi`);
    }
  }
}

function* mountProblems({ volumeMounts = [] }: Container, volumes: Volume[]): Iterable<Problem> {
  const used = new Set<string>();
  for (const [index, { name, mountPath = "", readOnly, mountPropagation }] of volumeMounts.entries()) {
    const at = `volumeMounts[${index}]`;
    const volume = volumes.find((candidate) => candidate.name === name);
    if (!volume) yield problem(`${at}.name`, `there is no volume "${name ?? ""}"`);
    const claim = volume?.persistentVolumeClaim;
    if (!readOnly && !(volume?.emptyDir || volume?.ephemeral || (claim && !claim.readOnly)))
      yield problem(`${at}.readOnly`, `must be true, as the ${claim ? "claim" : "volume"} is read-only`);
    yield* oneOf(`${at}.mountPropagation`, mountPropagation, ["None", "HostToContainer"]);
    const place = plainPath(mountPath);
    if (!mountPath.startsWith("/")) yield problem(`${at}.mountPath`, "must be an absolute path");
    else if (RESERVED_PATHS.includes(place)) yield problem(`${at}.mountPath`, `${mountPath} is reserved`);
    else if (used.has(place)) yield problem(`${at}.mountPath`, `${mountPath} is used twice`);
    used.add(place);
  }
}

/** The same place, without `.`, `..` or spare slashes. */
function plainPath(path: string): string {
  const steps: string[] = [];
  for (const step of path.split("/")) {
    if (step === "..") steps.pop();
    else if (step && step !== ".") steps.push(step);
  }
  return `/${steps.join("/")}`;
}
