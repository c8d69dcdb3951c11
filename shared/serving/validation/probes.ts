import { type Container, PROBE_FIELDS, PROBE_HANDLERS, PROBE_TIMINGS, type Probe } from "../../api/pod.ts";
import { type Problem, problem, within } from "../../api/problems.ts";
import type { Role } from "./container.ts";
import { exactlyOne } from "./rules.ts";

/** Paths are relative to the container. */
export function* probeProblems(container: Container, role: Role): Iterable<Problem> {
  for (const field of PROBE_FIELDS) {
    const probe = container[field];
    if (!probe) continue;
    if (role === "init") {
      yield problem(field, "an init container cannot be probed");
      continue;
    }
    yield* within(field, handlerProblems(probe, role, container.ports?.[0]?.name || "http"));
    if (field === "readinessProbe") yield* within(field, readinessProblems(probe));
  }
}

function* handlerProblems(probe: Probe, role: Role, portName: string): Iterable<Problem> {
  for (const found of exactlyOne(probe, PROBE_HANDLERS))
    yield probe.grpc ? { ...found, knativePaths: ["gRPC"] } : found;
  for (const handler of ["httpGet", "tcpSocket"] as const) {
    if (!probe[handler]) continue;
    const { port } = probe[handler];
    if (role === "sidecar" && !port)
      yield problem(`${handler}.port`, "is required in a container that serves no requests");
    if (role === "serving" && port && typeof port === "string" && port !== portName)
      yield problem(`${handler}.port`, `"${port}" is not the name of the container's port, "${portName}"`);
  }
}

export function* negativeTimings(probe: Probe): Iterable<Problem> {
  for (const field of PROBE_TIMINGS) if ((probe[field] ?? 0) < 0) yield problem(field, "cannot be negative");
}

function* readinessProblems(probe: Probe): Iterable<Problem> {
  yield* negativeTimings(probe);
  // Without a period, the probe is repeated as fast as it fails.
  if (probe.periodSeconds) return;
  for (const field of ["failureThreshold", "timeoutSeconds"] as const) {
    if (probe[field]) yield problem(field, "needs periodSeconds too");
  }
}
