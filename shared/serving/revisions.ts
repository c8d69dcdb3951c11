// Facts about Revisions that several functions need.

import { ANNOTATION, createdAt, isControlledBy, LABEL } from "../api/metadata.ts";
import { childName } from "../api/names.ts";
import { servingContainer } from "../api/pod.ts";
import type { Configuration, Revision } from "../api/serving.ts";
import type { Settings } from "../config/settings.ts";
import { sameNamedSpec } from "./named-spec.ts";
import { looksRestored, RESTORED, revisionNumber } from "./restore.ts";

/** The condition that keeps a failed start of a Revision that once worked. It is there only until a pod is ready. */
export const ACTIVATION = "ActivationSucceeded";

/** `pending` until a Route uses the Revision, `active` while one does, `reserve` afterwards. */
export function routingState(revision: Revision): string {
  return revision.metadata.labels?.[LABEL.routingState] ?? "pending";
}

export function routingStateSince(revision: Revision): number {
  return Date.parse(revision.metadata.annotations?.[ANNOTATION.routingStateModified] ?? "") || createdAt(revision);
}

/** The generation of its Configuration that the Revision was made for. */
export function generationOf(revision: Revision): number {
  return Number(revision.metadata.labels?.[LABEL.configurationGeneration]) || 0;
}

/** Fixed for each generation, so that two passes at once cannot make two Revisions. */
export function revisionNameFor(configuration: Configuration): string {
  const number = String(revisionNumber(configuration)).padStart(5, "0");
  return configuration.spec?.template?.metadata?.name || childName(configuration.metadata.name, `-${number}`);
}

export function protocolOf({ spec = {} }: Revision): "h2c" | "http1" {
  return servingContainer(spec)?.ports?.[0]?.name === "h2c" ? "h2c" : "http1";
}

/** Why a Revision that holds the name which a Configuration wants cannot stand for its template, if it cannot. */
export function nameConflict(revision: Revision, configuration: Configuration, settings: Settings): string | undefined {
  const { metadata, spec } = configuration;
  const taken = `The name "${revision.metadata.name}" is taken by a Revision`;
  if (looksRestored(revision)) return `${taken} that ${RESTORED}`;
  if (!isControlledBy(revision, configuration)) return `${taken} that belongs to something else. Choose another name.`;
  // Only the spec counts: labels and annotations may have been added to the Revision since.
  const reusable =
    generationOf(revision) === revisionNumber(configuration) ||
    sameNamedSpec(spec?.template?.spec, revision.spec, metadata, settings);
  return reusable ? undefined : `${taken} with another spec. Choose another name.`;
}
