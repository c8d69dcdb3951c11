// Checks that many fields share.
import { type Problem, problem } from "../../api/problems.ts";

/** A problem unless exactly one of `fields` is set. `offered` are those to name when none is. */
export function* exactlyOne<T>(value: T, fields: readonly (keyof T & string)[], offered = fields): Iterable<Problem> {
  const present = fields.filter((field) => value[field]);
  if (present.length !== 1) yield problem(present.length > 1 ? present : [...offered], "set exactly one of these");
}

export function* required<T>(value: T, fields: readonly (keyof T & string)[]): Iterable<Problem> {
  for (const field of fields) if (!value[field]) yield problem(field, "is required");
}

/** For a field that may be left out. */
export function* oneOf(path: string, value: unknown, words: readonly string[]): Iterable<Problem> {
  if (value && !words.includes(String(value))) yield problem(path, `"${value}" is not ${words.join(" or ")}`);
}

/** For the id of a user or group, which may be left out. */
export function* idProblems(path: string, id: unknown): Iterable<Problem> {
  if (id === undefined || (typeof id === "number" && Number.isInteger(id) && id >= 0 && id < 2 ** 31)) return;
  yield problem(path, `${JSON.stringify(id)} is not a valid id`);
}
