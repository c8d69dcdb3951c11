import type { ZodError, ZodType } from "zod";
import { UserError } from "../util/errors.ts";
import { LIMITS } from "../util/limits.ts";

/** Something wrong with an object, and the fields concerned. */
export interface Problem {
  paths: string[];
  message: string;
  /** For a caller that treats this kind of fault differently. */
  code?: "NotServed";
  /** Where Knative names other fields for this fault. They are given too, for tools that look for them. */
  knativePaths?: string[];
  /** Put before the path, where Knative's conformance suite requires that layout. */
  invalidValue?: string;
}

export function problem(paths: string | string[], message: string): Problem {
  return { paths: [paths].flat(), message };
}

export function describeProblems(problems: Problem[]): string {
  const named = problems.slice(0, LIMITS.problems).map(describeProblem).join("; ");
  return problems.length > LIMITS.problems ? `${named}; and ${problems.length - LIMITS.problems} more` : named;
}

export function describeProblem({ paths, message, knativePaths = [], invalidValue }: Problem): string {
  if (invalidValue !== undefined) return `invalid value: ${invalidValue}: ${paths.join(", ")}\n${message}`;
  const others = knativePaths.filter((path) => !paths.includes(path));
  return `${paths.join(", ")}: ${message}${others.length > 0 ? ` (Knative reports this at ${others.join(", ")})` : ""}`;
}

/** A field's path as Kubernetes prints it, such as `spec.containers[0].image`. */
export function fieldPath(steps: readonly PropertyKey[]): string {
  return steps
    .map((step, index) => (typeof step === "number" ? `[${step}]` : `${index > 0 ? "." : ""}${String(step)}`))
    .join("");
}

export function schemaProblems({ issues }: ZodError): Problem[] {
  return issues.map(({ path, message }) => problem(fieldPath(path) || "body", message));
}

/** Throws, with `preface` before the fields that are at fault. */
export function parseAs<T>(schema: ZodType<T>, value: unknown, preface = "", Failure = UserError): T {
  const { data, error } = schema.safeParse(value);
  if (error) throw new Failure(preface + describeProblems(schemaProblems(error)));
  return data;
}

/** The same problems, with their paths inside the field `prefix`, which Knative may know by another name. */
export function* within(prefix: string, problems: Iterable<Problem>, knativePrefix = prefix): Iterable<Problem> {
  const inside = (parent: string, paths: string[]): string[] =>
    paths.map((path) => [parent, path].filter(Boolean).join("."));
  for (const { paths, knativePaths, ...rest } of problems) {
    const differs = knativePaths !== undefined || knativePrefix !== prefix;
    yield {
      ...rest,
      paths: inside(prefix, paths),
      ...(differs && { knativePaths: inside(knativePrefix, knativePaths ?? paths) }),
    };
  }
}
