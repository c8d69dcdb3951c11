import { hash } from "node:crypto";

export type StringMap = Record<string, string>;

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** The value of a JSON text, or undefined if it is not one. */
export function parseJson(text: string): unknown {
  // The usual case of a missing annotation, for which an exception is too dear.
  if (text === "") return undefined;
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** JSON with sorted keys and without null or empty-list fields, which mean the same as no field. */
export function canonicalJson(value: unknown): string {
  return JSON.stringify(canonicalCopy(value ?? null));
}

/** The data that canonicalJson prints. */
export function canonicalCopy(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(canonicalCopy);
  if (!isRecord(value)) return value;
  const copy: Record<string, unknown> = {};
  for (const key of Object.keys(value).sort())
    if (!isAbsent(value[key])) setField(copy, key, canonicalCopy(value[key]));
  return copy;
}

/** As structuredClone, for JSON alone and several times faster. */
export function copyJson<T>(value: T): T {
  if (Array.isArray(value)) return value.map(copyJson) as T;
  if (!isRecord(value)) return value;
  const copy: Record<string, unknown> = { ...value };
  for (const key in copy) if (typeof copy[key] === "object") copy[key] = copyJson(copy[key]);
  return copy as T;
}

function setField(record: Record<string, unknown>, key: string, value: unknown): void {
  // A user may choose this key, and assigning to it would replace the prototype.
  if (key !== "__proto__") record[key] = value;
  else Object.defineProperty(record, key, { value, enumerable: true, writable: true, configurable: true });
}

function isAbsent(value: unknown): boolean {
  return value === undefined || value === null || (Array.isArray(value) && value.length === 0);
}

/** Whether both have the same canonicalJson, or are both absent. */
export function sameJson(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (isAbsent(a)) return isAbsent(b);
  if (Array.isArray(a))
    return Array.isArray(b) && a.length === b.length && a.every((item, at) => sameItem(item, b[at]));
  if (!isRecord(a) || !isRecord(b)) return Object.is(a, b);
  for (const key in a) if (!sameJson(a[key], ownField(b, key))) return false;
  for (const key in b) if (!Object.hasOwn(a, key) && !isAbsent(b[key])) return false;
  return true;
}

/** Within a list, an empty list is not a null. */
function sameItem(a: unknown, b: unknown): boolean {
  return Array.isArray(a) === Array.isArray(b) && sameJson(a, b);
}

/** As sameJson, except that a null or an empty list differs from no field at all. */
export function identicalJson(a: unknown, b: unknown): boolean {
  const sorted = (_key: string, child: unknown): unknown =>
    isRecord(child) ? Object.fromEntries(Object.entries(child).sort(byKey)) : child;
  return JSON.stringify(a, sorted) === JSON.stringify(b, sorted);
}

function byKey([a]: [string, unknown], [b]: [string, unknown]): number {
  return a < b ? -1 : 1;
}

/** A copy without the fields that are null. */
export function withoutNulls(value: unknown): unknown {
  return value === undefined
    ? undefined
    : JSON.parse(JSON.stringify(value, (_key, child: unknown) => child ?? undefined) ?? "{}");
}

export function shortHash(value: unknown): string {
  return hash("sha256", canonicalJson(value)).slice(0, 16);
}

export interface Difference {
  path: string[];
  /** Undefined when the field is gone. */
  value: unknown;
}

/** The fields in which `after` departs from `before`. Lists are compared whole. */
export function differences(before: unknown, after: unknown, same = sameJson, path: string[] = []): Difference[] {
  if (!isRecord(before) || !isRecord(after)) return same(before, after) ? [] : [{ path, value: after }];
  if (same === sameJson && sameJson(before, after)) return [];
  const keys = [...new Set([...Object.keys(before), ...Object.keys(after)])].sort();
  return keys.flatMap((key) => differences(ownField(before, key), ownField(after, key), same, [...path, key]));
}

/** A lookup that is safe for keys chosen by users, such as "constructor". */
export function ownField<V>(map: Record<string, V> | undefined, key: string): V | undefined {
  return map && Object.hasOwn(map, key) ? map[key] : undefined;
}

export function omitKeys(map: StringMap | undefined, unwanted: (key: string) => boolean): StringMap {
  return Object.fromEntries(Object.entries(map ?? {}).filter(([key]) => !unwanted(key)));
}

/** The entries that have a value. */
export function definedEntries(map: Record<string, string | undefined>): StringMap {
  return Object.fromEntries(Object.entries(map).filter((entry): entry is [string, string] => entry[1] !== undefined));
}

export function unlessEmpty<T extends object>(map: T): T | undefined {
  return Object.keys(map).length > 0 ? map : undefined;
}

export function matchesLabels(labels: StringMap | undefined, selector: StringMap): boolean {
  return Object.entries(selector).every(([key, value]) => ownField(labels, key) === value);
}
