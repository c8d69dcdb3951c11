import fc from "fast-check";
import { expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { parseEmbeddedYaml } from "../../../shared/util/text/yaml.ts";
import { forAll, jumbled } from "./seeded.ts";

test("values that repeat, written with aliases, are read as the library alone reads them", () =>
  forAll(fc.tuple(fc.jsonValue({ maxDepth: 2 }), fc.boolean()), ([value, flow]) => {
    const inner = { value, again: [value] };
    const text = stringify([inner, value, { inner }], { collectionStyle: flow ? "flow" : "block" });
    expect(parseEmbeddedYaml(text)).toEqual(parse(text));
  }));

test("any text is refused with its place, or read as the library alone reads it", () =>
  forAll(
    jumbled("a", "b: ", "- ", "\n", " ", "[", "]", "{", "}", ", ", "&x ", "*x ", "? ", '"', "#", "---\n"),
    (text) => {
      let value: unknown;
      try {
        value = parseEmbeddedYaml(text);
      } catch (error) {
        return expect(String(error)).toMatch(/^Error: .+ at line \d+, column \d+$/);
      }
      expect(value).toEqual(parse(text, { logLevel: "error" }));
    },
  ));
