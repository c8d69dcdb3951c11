// The annotations that say who made an object, and who last changed its spec.
import { ANNOTATION } from "../../shared/api/metadata.ts";
import { type Problem, problem } from "../../shared/api/problems.ts";
import type { Resource } from "../../shared/api/schema.ts";
import { definedEntries, sameJson, unlessEmpty } from "../../shared/util/json.ts";
import type { Submission } from "./policy.ts";

type Specified = Resource & { spec?: unknown };

function inheritsAuthors({ kind, metadata }: Resource): boolean {
  return (kind === "Configuration" || kind === "Route") && Boolean(metadata.ownerReferences?.length);
}

/** The object with its new spec and its authors. A manifest that leaves the authors out, as from Git, keeps them. */
export function signed<T extends Specified>({ object, old, user }: Submission<T>, spec: T["spec"]): T {
  if (inheritsAuthors(object)) return { ...object, spec };
  const kept = (key: string): string | undefined =>
    object.metadata.annotations?.[key] ?? old?.metadata.annotations?.[key];
  const annotations = definedEntries({
    ...object.metadata.annotations,
    [ANNOTATION.creator]: old ? kept(ANNOTATION.creator) : user.username,
    [ANNOTATION.lastModifier]: old && sameJson(spec, old.spec) ? kept(ANNOTATION.lastModifier) : user.username,
  });
  return { ...object, metadata: { ...object.metadata, annotations: unlessEmpty(annotations) }, spec };
}

export function* authorProblems(object: Specified, old: Specified): Iterable<Problem> {
  if (inheritsAuthors(object)) return;
  const changed = (key: string): boolean => object.metadata.annotations?.[key] !== old.metadata.annotations?.[key];
  if (changed(ANNOTATION.creator)) yield problem(`metadata.annotations.${ANNOTATION.creator}`, "cannot change");
  if (changed(ANNOTATION.lastModifier) && sameJson(object.spec, old.spec))
    yield problem(`metadata.annotations.${ANNOTATION.lastModifier}`, "changes only with the spec; leave it out");
}
