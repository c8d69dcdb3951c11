import { z } from "zod";
import { failed, satisfied, type Verdict, waiting } from "../../shared/api/conditions.ts";
import { condition, isKind } from "../../shared/api/schema.ts";
import type { Pass } from "../../shared/reconcile/pass.ts";
import type { BuildReference } from "../../shared/serving/builds.ts";

/** A build may be of any kind, so nothing watches it. */
const LOOK_EVERY_MS = 5000;

const progress = z.object({
  conditions: z.array(condition).default([]),
  phase: z.string().optional(),
  message: z.string().optional(),
});

export async function buildOutcome(
  pass: Pass,
  namespace: string | undefined,
  reference: BuildReference,
): Promise<Verdict> {
  const title = `${reference.kind} "${reference.name}"`;
  const kind = (await pass.settings()).knap.buildKinds.find((candidate) => isKind(candidate, reference));
  if (!kind)
    return failed("BuildFailed", `The build ${title} is not among the build-kinds in the ConfigMap config-knap.`);
  const build = await pass.api.get(kind, namespace, reference.name);
  if (!build)
    return failed("BuildFailed", `The build ${title} was deleted before it was seen to succeed. Deploy again.`);

  const { status, message } = outcomeOf(build.status);
  const detail = message ? `: ${message}` : ".";
  if (status === "True") return satisfied;
  if (status === "False") return failed("BuildFailed", `The build ${title} failed${detail}`);
  // On a fixed grid, so that every pass asks for the same timer.
  pass.wakeAt((Math.floor(pass.now() / LOOK_EVERY_MS) + 1) * LOOK_EVERY_MS);
  return waiting("Building", `Waiting for the build ${title}${detail}`);
}

/** Reads the three common ways to report an end: Tekton's Succeeded, a Job's Complete and Failed, and a Pod's phase. */
function outcomeOf(status: unknown): Verdict {
  const { conditions = [], phase, message } = progress.safeParse(status).data ?? {};
  const holds = (type: string): Verdict | undefined =>
    conditions.find((entry) => entry.type === type && entry.status === "True");
  const succeeded = conditions.find(({ type }) => type === "Succeeded");
  if (succeeded) return succeeded;
  if (holds("Complete") || phase === "Succeeded") return satisfied;
  const failure = holds("Failed");
  return failure || phase === "Failed" || phase === "Error"
    ? failed("BuildFailed", failure?.message ?? message)
    : waiting();
}
