import { expect, test } from "vitest";
import { compileTemplate } from "../../../shared/util/text/template.ts";

const FIELDS = ["Name", "Labels"];
const values = { Name: "app", Labels: { team: "blue", "example.com/zone": "eu" } };

test.each([
  ["plain", "plain"],
  ["{{.Name}}-{{ .Name }}", "app-app"],
  ["{{.Labels.team}}", "blue"],
  ['{{index .Labels "example.com/zone"}}.x', "eu.x"],
  ['a{{index .Labels "absent"}}{{.Labels.constructor}}b', "ab"],
  ["a {{- .Name -}}\n b{{/* why */}}", "aappb"],
  ["{{if .Labels.team}}{{.Labels.team}}{{else}}none{{end}}", "blue"],
  ['{{if eq .Name "x"}}1{{else if and .Name (not .Labels.zone)}}2{{else}}3{{end}}', "2"],
  ['{{with index .Labels "team"}}{{.}}-{{$.Name}}{{end}}{{with .Labels.x}}no{{end}}', "blue-app"],
  ['{{$team := or .Labels.x "core"}}{{$team | printf "%s-%.2s" .Name}}', "app-co"],
  ["{{if gt (len .Name) 2}}{{slice .Name 0 2}}{{end}}", "ap"],
])("%s gives %s", (source, expected) => {
  expect(compileTemplate(source, FIELDS)(values)).toBe(expected);
});

test.each([
  "{{.Other}}",
  "{{.Labels}}",
  "{{.Name.x}}",
  "{{lower .Name}}",
  "{{range .Labels}}",
  "{{$x}}",
  "{{.}}",
  "{{}}",
])("%s is refused, with what may be used", (source) => {
  expect(() => compileTemplate(source, FIELDS)).toThrow(
    `uses ${source}; it may use {{.Name}}, {{index .Labels "key"}}`,
  );
});

test.each(["{{if .Name}}", "{{if .Name}}{{else}}{{else}}{{end}}", "{{end}}"])("%s is unbalanced", (source) => {
  expect(() => compileTemplate(source, FIELDS)).toThrow(/without its|outside any/);
});

test("an action must be closed", () => {
  expect(() => compileTemplate("{{.Name}", FIELDS)).toThrow("has a {{ that is never closed");
});
