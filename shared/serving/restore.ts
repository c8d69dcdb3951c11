// How objects that came back from a backup are told from others. Only `knap adopt` gives them an owner.

import { z } from "zod";
import { ANNOTATION, controllerOf, isControlledBy, LABEL } from "../api/metadata.ts";
import type { Resource } from "../api/schema.ts";
import type { Configuration } from "../api/serving.ts";
import { parseJson } from "../util/json.ts";

export const IF_RESTORED = "If it was restored from a backup, run `knap adopt`.";
export const RESTORED = `has no owner. ${IF_RESTORED} Otherwise delete it.`;

/** What only a controller or a restore writes. */
const SIGNS = [
  LABEL.serviceUid,
  LABEL.configurationUid,
  LABEL.revisionUid,
  LABEL.domainMappingUid,
  LABEL.route,
  "velero.io/restore-name",
];

/** Whether an object was once a child, and has lost its owner. */
export function looksRestored(object: Resource): boolean {
  const { labels = {}, annotations = {} } = object.metadata;
  return !controllerOf(object) && (ANNOTATION.applied in annotations || SIGNS.some((label) => label in labels));
}

/** Why a Configuration must not make its first Revision yet: it would take a name that belongs to a restored one. */
export function awaitedAdoption(configuration: Configuration, labelled: Resource[]): string | undefined {
  if (configuration.status?.latestCreatedRevisionName) return undefined;
  if (labelled.some((revision) => isControlledBy(revision, configuration))) return undefined;
  const orphaned = configuration.metadata.labels?.[LABEL.service] !== undefined && looksRestored(configuration);
  const restored = orphaned ? configuration : labelled.find(looksRestored);
  return restored && `${restored.kind} "${restored.metadata.name}" ${RESTORED}`;
}

/** With the UID, so that it means nothing once it has itself been through a backup. */
const offset = z.object({ uid: z.string(), offset: z.int().nonnegative() });

/** The generation by which a Configuration numbers its Revisions. A restore starts `metadata.generation` again at 1. */
export function revisionNumber({ metadata: { uid, generation = 0, annotations } }: Resource): number {
  const text = annotations?.[ANNOTATION.generationOffset];
  const stored = text === undefined ? undefined : offset.safeParse(parseJson(text)).data;
  return generation + (stored && stored.uid === uid ? stored.offset : 0);
}

export function offsetAnnotation({ metadata: { uid } }: Resource, offset: number): string | undefined {
  return offset > 0 ? JSON.stringify({ uid, offset }) : undefined;
}
