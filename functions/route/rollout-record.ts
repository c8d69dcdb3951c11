// The state of a Route's rollouts, kept on its Ingress in Knative's format, so that either can carry on the other's.

import { z } from "zod";
import type { Ingress } from "../../shared/api/internal.ts";
import { ANNOTATION } from "../../shared/api/metadata.ts";
import { parseJson } from "../../shared/util/json.ts";

const percent = z.int().min(0).max(100);
const nanoseconds = z.number().min(0).optional();
const portion = z.object({ revisionName: z.string(), percent });
export type Portion = z.infer<typeof portion>;

// The keys are in the order in which Knative writes them, and parsing gives that order.
const rollout = z.object({
  configurationName: z.string(),
  tag: z.string().optional(),
  percent,
  /** Oldest first. The last is the one being rolled out. */
  revisions: z.array(portion).default([]),
  stepParams: z
    .object({
      starttime: nanoseconds,
      nextStepTime: nanoseconds,
      stepDuration: nanoseconds,
      stepSize: percent.optional(),
    })
    .default({}),
});
/** Where the traffic goes that follows one Configuration on one host. */
export type Rollout = z.infer<typeof rollout>;

const record = z.object({ configurations: z.array(rollout).default([]) });

export const total = (portions: Portion[]): number => portions.reduce((sum, { percent }) => sum + percent, 0);

/** A damaged record counts as none, which sends traffic straight to its targets. */
export function rolloutsOn(ingress: Ingress | undefined): Rollout[] {
  const stored = record.safeParse(parseJson(ingress?.metadata.annotations?.[ANNOTATION.rollout] ?? "")).data;
  return stored?.configurations.filter(({ revisions, percent }) => percent > 0 && total(revisions) === percent) ?? [];
}

export function encodeRollouts(configurations: Rollout[]): string {
  return JSON.stringify(configurations.length > 0 ? record.parse({ configurations }) : {});
}

export function rolloutFor(
  rollouts: Rollout[],
  tag: string | undefined,
  configurationName: string | undefined,
): Rollout | undefined {
  return rollouts.find((each) => (each.tag ?? "") === (tag ?? "") && each.configurationName === configurationName);
}
