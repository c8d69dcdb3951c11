import { conditionOf, failed, isReady, satisfied, type Verdict, waiting } from "../../shared/api/conditions.ts";
import type { Configuration, Revision } from "../../shared/api/serving.ts";
import type { EventNote } from "../../shared/reconcile/pass.ts";
import { generationOf } from "../../shared/serving/revisions.ts";
import { definedEntries, unlessEmpty } from "../../shared/util/json.ts";

type Status = NonNullable<Configuration["status"]>;

/** In a Configuration's status: the generation that went back to the latest ready Revision by naming it. */
const ROLLED_BACK_AT = "knap.dev/rolled-back-at";

/** Names the newest ready Revision. That never moves backwards, except to one that the template names. */
export function reportLatestReady(
  status: Status,
  latestCreated: Revision,
  revisions: Revision[],
  generation: number,
): void {
  const latest = isReady(latestCreated) ? latestCreated : successorIn(revisions, status);
  if (!latest) return;
  const rolledBackAt = latest === latestCreated && generationOf(latest) < generation ? String(generation) : undefined;
  status.latestReadyRevisionName = latest.metadata.name;
  status.annotations = unlessEmpty(definedEntries({ ...status.annotations, [ROLLED_BACK_AT]: rolledBackAt }));
}

function successorIn(revisions: Revision[], status: Status): Revision | undefined {
  const incumbent = revisions.find(({ metadata }) => metadata.name === status.latestReadyRevisionName);
  // The Revisions that were rolled back from are newer than the incumbent, but are not its successors.
  const after = incumbent ? Number(status.annotations?.[ROLLED_BACK_AT]) || generationOf(incumbent) : -1;
  return revisions
    .filter((revision) => isReady(revision) && !revision.metadata.deletionTimestamp && generationOf(revision) > after)
    .sort((a, b) => generationOf(b) - generationOf(a))[0];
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

  const { status, message = "" } = conditionOf(after) ?? {};
  const hadFailed = conditionOf(before)?.status === "False" && before.status?.latestCreatedRevisionName === created;
  if (status === "False" && !hadFailed)
    yield { type: "Warning", reason: created === ready ? "LatestReadyFailed" : "LatestCreatedFailed", message };
}
