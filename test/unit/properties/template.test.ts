import fc from "fast-check";
import { expect, test } from "vitest";
import { compileTemplate } from "../../../shared/util/text/template.ts";
import { forAll, jumbled } from "./seeded.ts";

const FIELDS = ["Name", "Tag", "Labels"];
const word = fc.constantFrom("", "a", "app", "x-1");
const values = fc.record({ Name: word, Tag: word, Labels: fc.dictionary(fc.constantFrom("team", "a.b/c"), word) });

/** Each case is a source together with what Go makes of it, so the model shares nothing with the parser. */
const { template } = fc.letrec((tie) => ({
  expression: fc.oneof(
    { maxDepth: 2, depthIdentifier: "expression" },
    fc.constantFrom("Name", "Tag").map((field) => [`.${field}`, (given) => given[field]]),
    jumbled("a", " ", "|", "(", '"', "\\", "}}", "{{", " -}}", "{{- ").map((text) => [
      JSON.stringify(text),
      () => text,
    ]),
    fc
      .constantFrom("team", "a.b/c", "constructor")
      .map((key) => [`(index .Labels "${key}")`, ({ Labels }) => new Map(Object.entries(Labels)).get(key) ?? ""]),
    fc.tuple(tie("expression"), tie("expression"), fc.nat(4)).map(
      ([[a, first], [b, second], form]) =>
        [
          [`(or ${a} ${b})`, (given) => first(given) || second(given)],
          [`(and ${a} ${b})`, (given) => first(given) && second(given)],
          [`(${b} | print ${a})`, (given) => first(given) + second(given)],
          [`(printf "%s-%.2s" ${a} ${b})`, (given) => `${first(given)}-${second(given).slice(0, 2)}`],
          [`(printf "%%s%v%s" ${a} ${b})`, (given) => `%s${first(given)}${second(given)}`],
        ][form],
    ),
  ),
  piece: fc.oneof(
    { maxDepth: 2, depthIdentifier: "piece" },
    fc.constantFrom(".", "a b", "-", "}}").map((text) => [text, () => text]),
    fc.constantFrom("{{/* a note */}}", "{{- /* it's \"}} */ -}}").map((comment) => [comment, () => ""]),
    fc
      .tuple(tie("expression"), fc.nat(3))
      .map(([[source, value], form]) => [
        [`{{${source}}}`, ` \n{{- ${source} -}}\t`, `{{$v := ${source}}}{{ $v }}`, `{{with ${source}}}{{.}}{{end}}`][
          form
        ],
        value,
      ]),
    fc
      .tuple(tie("expression"), tie("expression"), tie("template"), tie("template"))
      .map(([[a, first], [b, second], [yes, then], [no, otherwise]]) => [
        `{{if eq ${a} ${b}}}${yes}{{else if ${a}}}${no}{{else}}!{{end}}`,
        (given) => (first(given) === second(given) ? then(given) : first(given) ? otherwise(given) : "!"),
      ]),
  ),
  template: fc
    .array(tie("piece"), { maxLength: 3 })
    .map((pieces) => [
      pieces.map(([source]) => source).join(""),
      (given) => pieces.map(([, text]) => text(given)).join(""),
    ]),
}));

test("a template gives what its parts mean", () =>
  forAll(fc.tuple(template, values), ([[source, meaning], given]) => {
    fc.pre(source.length <= 4096);
    expect(compileTemplate(source, FIELDS)(given)).toBe(meaning(given));
  }));

test("any text is refused with a reason, or gives a template that never throws", () => {
  const words = ["if ", "with ", "else ", "end", "index ", "slice ", "printf ", "len ", "constructor ", "$v ", ":= "];
  const action = jumbled(...words, ".Name ", ".Labels ", ".", "(", ")", "|", '"', "-1 ", '"%d" ', "/*", "*/");
  const pieces = fc.oneof(
    action.map((text) => `{{${text}}}`),
    fc.constantFrom("{{", "}}", "{{end}}", "{{if .Tag}}"),
  );
  return forAll(fc.tuple(fc.array(pieces, { maxLength: 3 }), values), ([source, given]) => {
    let render: ReturnType<typeof compileTemplate>;
    try {
      render = compileTemplate(source.join(""), FIELDS);
    } catch (error) {
      return expect(String(error)).toMatch(/^Error: (has|uses) /);
    }
    expect(render(given)).toBeTypeOf("string");
  });
});
