import { ANNOTATION, createdAt } from "../../shared/api/metadata.ts";
import type { Revision, Route } from "../../shared/api/serving.ts";
import type { GcSettings } from "../../shared/config/gc.ts";
import { routingState, routingStateSince } from "../../shared/serving/revisions.ts";

export interface Collection {
  doomed: Revision[];
  /** When time alone will doom another. */
  nextAt: number | undefined;
}

/** Which Revisions config-gc lets go, the longest unused first. `protectedNames` are never among them. */
export function planCollection(
  revisions: Revision[],
  protectedNames: Set<string | undefined>,
  gc: GcSettings,
  now: number,
): Collection {
  const inactive = revisions
    .filter((revision) => !protectedNames.has(revision.metadata.name) && isCollectable(revision))
    .sort((a, b) => routingStateSince(a) - routingStateSince(b) || (a.metadata.name < b.metadata.name ? -1 : 1));

  const spare = Math.max(0, inactive.length - gc.minInactive);
  const expired = inactive.filter((revision) => expiresAt(revision, gc) <= now).slice(0, spare);
  const retained = inactive.filter((revision) => !expired.includes(revision));
  const surplus = retained.splice(0, Math.max(0, retained.length - gc.maxInactive));

  const nextAt = Math.min(...retained.map((revision) => expiresAt(revision, gc)));
  const more = retained.length > gc.minInactive && Number.isFinite(nextAt);
  return { doomed: [...expired, ...surplus], nextAt: more ? nextAt : undefined };
}

/** The Revisions that Routes send traffic to, or are about to. */
export function revisionsNamedBy(routes: Pick<Route, "spec" | "status">[]): (string | undefined)[] {
  const targets = routes.flatMap(({ spec, status }) => [...(spec?.traffic ?? []), ...(status?.traffic ?? [])]);
  return targets.map(({ revisionName }) => revisionName);
}

function isCollectable(revision: Revision): boolean {
  const { annotations, deletionTimestamp } = revision.metadata;
  return (
    routingState(revision) !== "active" &&
    annotations?.[ANNOTATION.noGc]?.toLowerCase() !== "true" &&
    !deletionTimestamp
  );
}

/** When every retention period that is enabled has passed. Never, if none is enabled. */
function expiresAt(revision: Revision, gc: GcSettings): number {
  const ends = [createdAt(revision) + gc.retainSinceCreationMs, routingStateSince(revision) + gc.retainSinceActiveMs];
  const enabled = ends.filter(Number.isFinite);
  return enabled.length > 0 ? Math.max(...enabled) : Number.POSITIVE_INFINITY;
}
