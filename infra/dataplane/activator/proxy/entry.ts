import type { Arrival, Gate, Place, RevisionName } from "../gate.ts";
import type { RequestHead } from "./headers.ts";
import { FULL, MALFORMED, probeReply, type Reply, UNKNOWN } from "./replies.ts";

export interface Entry {
  head: RequestHead;
  revision: RevisionName;
  place: Place;
}

/** Takes a place for the request, or says what to answer instead. */
export function enter(gate: Gate, head: RequestHead, protocol: Arrival["protocol"]): Entry | Reply {
  if (head.hostCount > 1) return MALFORMED;
  const { revision } = head;
  if (!revision || !gate.recognizes(revision, head.uid)) return UNKNOWN;
  if (head.probeHash !== undefined) return probeReply(head.probeHash);
  const place = gate.enter(revision, { protocol, hops: head.hops });
  if (place === "unknown") return UNKNOWN;
  return place === "full" ? FULL : { head, revision, place };
}
