// Parsing keeps the fields that a schema does not list, so they have to be looked for.
import { z } from "zod";
import { fieldPath, type Problem, problem } from "../../api/problems.ts";
import { isRecord, ownField } from "../../util/json.ts";
import type { Path } from "../conversion/source-field.ts";

const schemas = new Map<z.ZodType, unknown>();

export function unknownFields(schema: z.ZodType, value: unknown): Problem[] {
  if (!schemas.has(schema)) schemas.set(schema, z.toJSONSchema(schema));
  return [...strangersIn(value, schemas.get(schema), [])];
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
