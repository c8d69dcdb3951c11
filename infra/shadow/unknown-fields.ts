// Admission never sees a misspelt field: kubectl has the API server refuse it first, going by the CRD.
import { z } from "zod";
import { fieldPath, type Problem, problem } from "../../shared/api/problems.ts";
import type { Kind, Resource } from "../../shared/api/schema.ts";
import type { Path } from "../../shared/conversion/place.ts";
import { isRecord, ownField } from "../../shared/json.ts";

const schemas = new Map<Kind, unknown>();

export function unknownFields(kind: Kind, { metadata: _anyKinds, ...body }: Resource): Problem[] {
  if (!schemas.has(kind)) schemas.set(kind, z.toJSONSchema(kind.schema));
  return [...strangersIn(body, schemas.get(kind), [])];
}

function* strangersIn(value: unknown, schema: unknown, path: Path): Iterable<Problem> {
  if (!isRecord(schema)) return;
  const { properties, items, additionalProperties } = schema;
  if (Array.isArray(value))
    for (const [index, item] of value.entries()) yield* strangersIn(item, items, [...path, index]);
  for (const [key, child] of Object.entries(isRecord(value) ? value : {})) {
    const known = isRecord(properties) ? ownField(properties, key) : (additionalProperties ?? {});
    if (known) yield* strangersIn(child, known, [...path, key]);
    else yield problem(fieldPath([...path, key]), "is an unknown field; check its spelling and indentation");
  }
}
