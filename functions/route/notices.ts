// Trouble that does not stop a Revision from being a target, passed up for the Service to show.
import { type Conditions, conditionOf, failedAs, isReady, READY } from "../../shared/api/conditions.ts";
import { ACTIVATION } from "../../shared/serving/revisions.ts";
import type { Target } from "./targets.ts";

/** Comes last, since setting any other condition takes Ready's message away. */
export function reportNotices(conditions: Conditions, targets: Target[]): void {
  const revisions = targets.flatMap(({ revision }) => revision ?? []);
  const [failure] = revisions.flatMap((revision) => {
    const { status, reason, message } = conditionOf(revision, ACTIVATION) ?? {};
    return status === "False" ? failedAs({ reason, message: `Revision "${revision.metadata.name}": ${message}` }) : [];
  });
  conditions.inform(ACTIVATION, failure);

  const troubled = revisions.find((revision) => isReady(revision) && conditionOf(revision)?.message);
  if (troubled && conditions.get(READY).status === "True")
    conditions.explain(`Revision "${troubled.metadata.name}": ${conditionOf(troubled)?.message}`);
}
