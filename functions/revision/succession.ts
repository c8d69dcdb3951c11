import { isObserved } from "../../shared/api/conditions.ts";
import { controllerOf, isControlledBy } from "../../shared/api/metadata.ts";
import { Configuration, type Revision } from "../../shared/api/serving.ts";
import type { Pass } from "../../shared/reconcile/pass.ts";
import { revisionNumber } from "../../shared/serving/restore.ts";
import { generationOf, routingState } from "../../shared/serving/revisions.ts";

/** A Revision's place among its Configuration's. Only one that is in trouble needs to know. */
export interface Succession {
  latest: boolean;
  /** A newer one has replaced it, and no Route names it. */
  discarded: boolean;
}

export async function successionOf({ api }: Pass, revision: Revision): Promise<Succession> {
  const { namespace, name } = revision.metadata;
  const owner = controllerOf(revision);
  const configuration = owner && (await api.get(Configuration, namespace, owner.name));
  const state = routingState(revision);
  if (!configuration || !isControlledBy(revision, configuration))
    return { latest: false, discarded: state === "reserve" };
  const latest = isObserved(configuration)
    ? configuration.status?.latestCreatedRevisionName === name
    : generationOf(revision) === revisionNumber(configuration);
  return { latest, discarded: !latest && state !== "active" };
}
