// A Revision that has worked may fail to start again. Its pods then go, and only this condition remembers why.
import { type Conditions, failedAs, type Verdict } from "../../shared/api/conditions.ts";
import type { Cause, Diagnosis } from "../../shared/serving/diagnosis.ts";
import { ACTIVATION } from "../../shared/serving/revisions.ts";
import type { PodProgress } from "./progress.ts";
import { steadyImageFailure } from "./status.ts";

/** Every cold start has a pod that is not ready yet. On the grid of the looks at its Events, so a timer is set. */
const PATIENCE_MS = 20_000;
const UNEXPLAINED: Cause = { reason: "ProgressDeadlineExceeded", message: "It was still being set up." };

/** Gives the failure that stands, if any. */
export function reportActivation(
  conditions: Conditions,
  progress: PodProgress,
  diagnosis: Diagnosis,
  now: number,
): Verdict | undefined {
  const previous = conditions.get(ACTIVATION);
  const stored = previous.status === "False" ? previous : undefined;
  const cause = causeOf(diagnosis, now);
  const current =
    cause &&
    steadyImageFailure(previous, failedAs({ ...cause, message: `The last pod did not start. ${cause.message}` }));
  const account = cause === UNEXPLAINED ? (stored ?? current) : (current ?? stored);
  const failure = progress.started && progress.ready === 0 ? account : undefined;
  conditions.inform(ACTIVATION, failure);
  return failure;
}

function causeOf({ crash, blocker, delay, stuckSince }: Diagnosis, now: number): Cause | undefined {
  const overdue = stuckSince !== undefined && now >= stuckSince + PATIENCE_MS;
  return crash ?? blocker ?? (overdue ? (delay ?? UNEXPLAINED) : delay?.usual ? undefined : delay);
}
