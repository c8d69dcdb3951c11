import { CLUSTER_LOCAL_DOMAIN } from "../../../shared/api/names.ts";
import type { Arrival, Gate, Place, RevisionName } from "../gate.ts";
import type { RequestHead } from "./headers.ts";
import { AMBIGUOUS, FULL, MALFORMED, probeReply, type Reply, UNKNOWN } from "./replies.ts";

export interface Entry {
  head: RequestHead;
  revision: RevisionName;
  place: Place;
}

// Only the full name counts: a short one such as `a.b` can be a public domain.
const REVISION_HOST = new RegExp(
  `^([^.]+)\\.([^.]+)\\.${CLUSTER_LOCAL_DOMAIN.replaceAll(".", "\\.")}\\.?(?::\\d*)?$`,
  "i",
);

/** Takes a place for the request, or says what to answer instead. */
export function enter(gate: Gate, head: RequestHead, protocol: Arrival["protocol"]): Entry | Reply {
  if (head.probeHash !== undefined) return probeReply(head.probeHash);
  if (head.hostCount > 1) return MALFORMED;
  const byHeaders = head.revision;
  const byHost = revisionOfHost(gate, head.host);
  // A DomainMapping to a Revision's own Service lets a client's headers through.
  if (byHeaders && byHost && (byHeaders.name !== byHost.name || byHeaders.namespace !== byHost.namespace)) {
    return AMBIGUOUS;
  }
  const revision = byHeaders ?? byHost;
  if (!revision) return UNKNOWN;
  const place = gate.enter(revision, { protocol, hops: head.hops });
  if (place === "unknown") return UNKNOWN;
  return place === "full" ? FULL : { head, revision, place };
}

function revisionOfHost(gate: Gate, host: string | undefined): RevisionName | undefined {
  const match = REVISION_HOST.exec(host ?? "");
  if (!match?.[1] || !match[2]) return undefined;
  const revision = { name: match[1].toLowerCase(), namespace: match[2].toLowerCase() };
  return gate.knows(revision) ? revision : undefined;
}
