import { expect, test } from "vitest";
import {
  canonicalJson,
  copyJson,
  definedEntries,
  differences,
  matchesLabels,
  omitKeys,
  ownField,
  parseJson,
  sameJson,
  shortHash,
  unlessEmpty,
} from "../../shared/util/json.ts";

test("canonical JSON sorts keys and drops what the API server treats as absent", () => {
  expect(canonicalJson({ z: [{ b: 0, a: "" }, null], n: null, l: [], e: {}, f: false })).toBe(
    '{"e":{},"f":false,"z":[{"a":"","b":0},null]}',
  );
  expect(canonicalJson(undefined)).toBe("null");
});

test("copies share nothing with the original, and keep a field named __proto__", () => {
  const text = '{"__proto__":{"a":1},"list":[{"b":2}]}';
  const original = JSON.parse(text);
  const copy = copyJson(original);
  expect([canonicalJson(original), JSON.stringify(copy)]).toEqual([text, text]);
  expect(copy.list[0]).not.toBe(original.list[0]);
});

test.each([
  [{ a: 1, b: 2 }, { b: 2, a: 1, c: null }, true],
  [undefined, [], true],
  [undefined, {}, false],
  [[1, 2], [2, 1], false],
  [0, undefined, false],
  ["1", 1, false],
  [[[]], [null], false],
  [[null], [undefined], true],
  [{ a: { b: [] } }, { a: {} }, true],
  [{ constructor: null }, {}, true],
  [JSON.parse('{"__proto__": {}}'), {}, false],
])("%j is the same as %j: %s", (a, b, expected) => {
  expect([sameJson(a, b), sameJson(b, a)]).toEqual([expected, expected]);
});

// Hashes are stored on objects, so a different one would rewrite every child.
test("a hash is fixed, whatever the order of keys", () => {
  expect(shortHash({ b: 2, a: 1 })).toBe("43258cff783fe703");
});

test("differences name the deepest field that changed, and take lists whole", () => {
  const before = { same: 1, gone: 1, list: [1, 2], deep: { a: 1, b: 1 } };
  expect(differences(before, { same: 1, list: [1, 3], deep: { a: 1, b: 2 }, added: { x: 1 } })).toEqual([
    { path: ["added"], value: { x: 1 } },
    { path: ["deep", "b"], value: 2 },
    { path: ["gone"], value: undefined },
    { path: ["list"], value: [1, 3] },
  ]);
});

test("keys that every object inherits are ordinary keys", () => {
  expect(ownField({}, "constructor")).toBeUndefined();
  expect(differences({}, { constructor: "x" })).toEqual([{ path: ["constructor"], value: "x" }]);
  expect(canonicalJson(JSON.parse('{"__proto__":{"a":1}}'))).toBe('{"__proto__":{"a":1}}');
});

test("labels match when they hold all of the selector", () => {
  expect(matchesLabels({ a: "1", b: "2" }, { a: "1" })).toBe(true);
  expect(matchesLabels(undefined, {})).toBe(true);
  expect(matchesLabels({ b: "2" }, { a: "" })).toBe(false);
});

test("maps are trimmed without losing empty values", () => {
  expect(definedEntries({ a: "", b: undefined })).toStrictEqual({ a: "" });
  expect(omitKeys({ a: "", b: "2" }, (key) => key === "b")).toStrictEqual({ a: "" });
  expect([unlessEmpty({}), unlessEmpty({ a: "" })]).toEqual([undefined, { a: "" }]);
});

test("text that is not JSON reads as undefined", () => {
  expect(["null", "[1]", "", "{"].map(parseJson)).toEqual([null, [1], undefined, undefined]);
});
