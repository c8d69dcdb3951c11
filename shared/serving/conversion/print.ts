// Writes manifests so that every value reads back with the type and the text that it had.
import { Document, type ScalarTag, visit } from "yaml";
import { isFields, Verbatim } from "./verbatim.ts";

const verbatimTag: ScalarTag = {
  tag: "verbatim",
  default: true,
  identify: (value) => value instanceof Verbatim,
  resolve: (text) => text,
  stringify: ({ value }) => (value instanceof Verbatim ? value.source : ""),
};

/** Text that some YAML reader takes for something else. They differ over `0o7`, `0X1F`, `1_0`, `<<` and `=`. */
const AMBIGUOUS = /^([-+]?[\d.][\da-fox_.:+-]*|<<|=)$/i;

/** YAML 1.1 takes these for line breaks, or forbids them, unless they are escaped. */
const UNPRINTABLE = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;

export function yamlText(value: unknown): string {
  const document = new Document(value, {
    version: "1.1",
    customTags: (tags) => [
      verbatimTag,
      ...tags.filter((tag) => typeof tag === "string" || !tag.tag.endsWith(":merge")),
    ],
    aliasDuplicateObjects: false,
  });
  visit(document, {
    Scalar(_key, node) {
      if (typeof node.value !== "string") return;
      // A block of nothing but white space does not read back the same.
      const blank = node.value.trim() === "";
      if (blank || AMBIGUOUS.test(node.value) || node.value.search(UNPRINTABLE) >= 0) node.type = "QUOTE_DOUBLE";
    },
  });
  return document
    .toString({ lineWidth: 0, directives: false, doubleQuotedAsJSON: true })
    .replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** As JSON.stringify with two spaces, which would round a long number. */
export function jsonText(value: unknown, indent = ""): string {
  const inner = `${indent}  `;
  const block = (open: string, lines: string[], close: string): string =>
    lines.length === 0 ? open + close : `${open}\n${inner}${lines.join(`,\n${inner}`)}\n${indent}${close}`;
  if (value instanceof Verbatim) return jsonScalar(value);
  const nested = (child: unknown): string => jsonText(child, inner);
  if (Array.isArray(value)) return block("[", value.map(nested), "]");
  if (!isFields(value)) return JSON.stringify(value);
  const present = Object.entries(value).filter(([, field]) => field !== undefined);
  const lines = present.map(([key, field]) => `${JSON.stringify(key)}: ${nested(field)}`);
  return block("{", lines, "}");
}

function jsonScalar({ value, source }: Verbatim): string {
  const digits = source.replace(/^\+|_/g, "");
  return /^-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?$/i.test(digits) ? digits : JSON.stringify(value);
}
