import { z } from "zod";
import { ANNOTATION } from "../api/metadata.ts";
import type { Resource } from "../api/schema.ts";
import { canonicalJson, omitKeys, parseJson, type StringMap, shortHash, unlessEmpty } from "../util/json.ts";

/** What a stateless function must remember about a child, kept on the child. */
const applied = z.object({
  /** A hash of what the owner asked for. */
  wanted: z.string(),
  /** A hash of how the API server and its webhooks alter that. */
  tolerated: z.string().optional(),
  /** The keys that the owner set, so that it can take them away again without touching other people's. */
  labels: z.array(z.string()).default([]),
  annotations: z.array(z.string()).default([]),
});
export type LastApplied = z.infer<typeof applied>;

export function lastAppliedFor(desired: Resource): LastApplied {
  const { labels = {}, annotations = {} } = desired.metadata;
  return {
    wanted: shortHash(desired),
    labels: Object.keys(labels).sort(),
    annotations: Object.keys(annotations).sort(),
  };
}

export function lastAppliedOf({ metadata }: Resource): LastApplied | undefined {
  return applied.safeParse(parseJson(metadata.annotations?.[ANNOTATION.applied] ?? "")).data;
}

export function withLastApplied<T extends Resource>(object: T, value: LastApplied): T {
  const annotations = { ...object.metadata.annotations, [ANNOTATION.applied]: canonicalJson(value) };
  return { ...object, metadata: { ...object.metadata, annotations } };
}

export interface Labelled {
  labels?: StringMap;
  annotations?: StringMap;
}

/** The desired labels and annotations, beside those that someone else added. */
export function withForeignKeys(desired: Labelled, live: Labelled, last: LastApplied | undefined): Labelled {
  const merge = (field: keyof Labelled): StringMap | undefined =>
    unlessEmpty({ ...omitKeys(live[field], (key) => last?.[field].includes(key) ?? false), ...desired[field] });
  return { labels: merge("labels"), annotations: merge("annotations") };
}
