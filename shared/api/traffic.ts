import { LIMITS } from "../util/limits.ts";
import { isHostName, isServiceName } from "./names.ts";
import { type Problem, problem } from "./problems.ts";
import type { TrafficTarget } from "./serving.ts";

/** Checks a defaulted traffic block. A Service's targets imply its own Configuration; a Route's must name one. */
export function* trafficProblems(traffic: TrafficTarget[], holder: "Service" | "Route"): Iterable<Problem> {
  if (traffic.length > LIMITS.trafficTargets) {
    yield problem("spec.traffic", `has ${traffic.length} targets, and may have at most ${LIMITS.trafficTargets}`);
    return;
  }
  const total = traffic.reduce((sum, { percent = 0 }) => sum + percent, 0);
  if (total !== 100) yield problem("spec.traffic", `the percentages add up to ${total}, not 100`);

  const firstWithTag = new Map<string, number>();
  for (const [index, target] of traffic.entries()) {
    yield* targetProblems(target, `spec.traffic[${index}]`, holder);
    if (!target.tag) continue;
    if (!isServiceName(target.tag)) {
      yield problem(
        `spec.traffic.tag[${index}]`,
        `"${target.tag}" must start with a letter and have at most 63 lower-case letters, digits and dashes`,
      );
    }
    const first = firstWithTag.get(target.tag);
    if (first === undefined) firstWithTag.set(target.tag, index);
    else yield problem([`spec.traffic[${first}].tag`, `spec.traffic[${index}].tag`], `"${target.tag}" is used twice`);
  }
}

/** The form of a label's key. It is wider than an object's name, but it is all that Knative asks of a reference. */
export function isQualifiedName(text: string): boolean {
  const [, prefix, name] = /^(?:([^/]*)\/)?([^/]{1,63})$/.exec(text) ?? [];
  return /^[a-z0-9]([\w.-]*[a-z0-9])?$/i.test(name ?? "") && (prefix === undefined || isHostName(prefix));
}

function* targetProblems(target: TrafficTarget, path: string, holder: "Service" | "Route"): Iterable<Problem> {
  const { revisionName, configurationName, latestRevision, percent = 0 } = target;
  if (percent < 0 || percent > 100) yield problem(`${path}.percent`, `${percent} is not between 0 and 100`);
  if (target.url) yield problem(`${path}.url`, "is reported in status and cannot be set");
  if (latestRevision === Boolean(revisionName)) {
    yield problem(
      `${path}.latestRevision`,
      revisionName ? "cannot be true beside a revisionName" : "false needs a revisionName",
    );
  }
  if (holder === "Service" && configurationName) {
    yield problem(`${path}.configurationName`, "cannot be set in a Service, which uses its own Configuration");
  }
  if (holder === "Route" && Boolean(revisionName) === Boolean(configurationName)) {
    yield problem([`${path}.configurationName`, `${path}.revisionName`], "set exactly one of these");
  }
  for (const [field, name] of Object.entries({ revisionName, configurationName })) {
    if (name && !isQualifiedName(name)) yield problem(`${path}.${field}`, `"${name}" is not a valid name`);
  }
}
