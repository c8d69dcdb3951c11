import { conditionOf, failed, isReady, satisfied, type Verdict, waiting } from "../../shared/api/conditions.ts";
import { createdAt } from "../../shared/api/metadata.ts";
import { generationOf, routingState, routingStateSince } from "../../shared/api/revisions.ts";
import type { Configuration, Revision } from "../../shared/api/serving.ts";
import type { EventNote } from "../../shared/reconcile/pass.ts";

/** The name of the newest ready Revision. It never moves backwards, except to one that the template names. */
export function latestReadyName(
  current: string | undefined,
  latestCreated: Revision,
  revisions: Revision[],
  generation: number,
): string | undefined {
  if (isReady(latestCreated)) return latestCreated.metadata.name;
  const incumbent = revisions.find(({ metadata }) => metadata.name === current);
  // After a rollback by name, the Revisions that were rolled back from are newer, but are not successors.
  // Only gaining a Route tells of such a rollback. Losing the last one does not.
  const chosenAt = incumbent && routingState(incumbent) === "active" ? routingStateSince(incumbent) : 0;
  // A Route also marks the incumbent late, or again. But only a generation with no Revision can have been a rollback.
  const made = new Set(revisions.map(generationOf));
  let lastGap = generation;
  while (lastGap > 0 && made.has(lastGap)) lastGap--;
  const rolledBackFrom = (revision: Revision): boolean =>
    createdAt(revision) < chosenAt && generationOf(revision) < lastGap;
  const succeeds = (revision: Revision): boolean =>
    !incumbent || (generationOf(revision) > generationOf(incumbent) && !rolledBackFrom(revision));
  const successors = revisions.filter(
    (revision) => isReady(revision) && !revision.metadata.deletionTimestamp && succeeds(revision),
  );
  return successors.sort((a, b) => generationOf(b) - generationOf(a))[0]?.metadata.name ?? current;
}

/** A Configuration is as ready as its latest Revision. */
export function readinessFrom(latestCreated: Revision): Verdict {
  const { name } = latestCreated.metadata;
  const { status = "Unknown", reason, message } = conditionOf(latestCreated) ?? {};
  switch (status) {
    case "True":
      return isReady(latestCreated) ? satisfied : waiting();
    case "Unknown":
      return waiting(undefined, message && `Revision "${name}" is not ready yet: ${message}`);
    case "False":
      return failed("RevisionFailed", `Revision "${name}" failed: ${message ?? reason}`);
    default:
      throw new Error(`Revision "${name}" has the Ready status "${status}", which is none of True, False and Unknown.`);
  }
}

export function* transitions(before: Configuration, after: Configuration): Iterable<EventNote> {
  const { latestCreatedRevisionName: created, latestReadyRevisionName: ready } = after.status ?? {};
  const wasReady = before.status?.latestReadyRevisionName;
  if (ready && !wasReady)
    yield { type: "Normal", reason: "ConfigurationReady", message: "The first Revision is ready" };
  if (ready !== wasReady)
    yield { type: "Normal", reason: "LatestReadyUpdate", message: `The latest ready Revision is "${ready}"` };

  const failureOf = (configuration: Configuration): string | undefined => {
    const { status, message } = conditionOf(configuration) ?? {};
    // A Revision that could not be created has its own Event.
    return status === "False" && message?.startsWith(`Revision "${created}" failed`) ? message : undefined;
  };
  const failure = failureOf(after);
  if (failure && !failureOf(before)) {
    yield {
      type: "Warning",
      reason: created === ready ? "LatestReadyFailed" : "LatestCreatedFailed",
      message: failure,
    };
  }
}
