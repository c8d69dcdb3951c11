import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { readManifests } from "../../infra/cli/manifests/manifests.ts";
import { UserError } from "../../shared/util/errors.ts";
import { scratchDirectory } from "../support/processes.ts";

const BOM = "\uFEFF";
const yamlOf = (name, rest = "") => `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\n${rest}`;
const objectOf = (name) => ({ apiVersion: "v1", kind: "ConfigMap", metadata: { name } });
const utf16 = (text) => Buffer.from(text, "utf16le");

function read(content) {
  const file = join(scratchDirectory(), "app.yaml");
  writeFileSync(file, content);
  return readManifests(file);
}

const objectsIn = async (content) => (await read(content)).map(({ object }) => object);

async function refusalOf(reading) {
  const error = await reading.catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UserError);
  expect(error.message).not.toContain("\n");
  return error.message;
}

describe("encodings", () => {
  const text = yamlOf("a", "data:\n  text: |\n    grüße\n    👋\n");

  test.for([
    ["UTF-8", text],
    ["UTF-8 with a byte-order mark", BOM + text],
    ["UTF-16LE with a mark", utf16(BOM + text)],
    ["UTF-16BE with a mark", utf16(BOM + text).swap16()],
    ["CRLF", text.replaceAll("\n", "\r\n")],
    ["CR", text.replaceAll("\n", "\r")],
  ])("%s gives the same object", async ([, content]) => {
    expect(await objectsIn(content)).toEqual([{ ...objectOf("a"), data: { text: "grüße\n👋\n" } }]);
  });

  test("files that were joined may each have a mark", async () => {
    expect(await objectsIn(`${BOM}${yamlOf("a")}${BOM}---\n${yamlOf("b")}`)).toEqual(["a", "b"].map(objectOf));
  });

  test.for([
    ["Latin-1", Buffer.from(yamlOf("grüße"), "latin1")],
    ["UTF-16LE without a mark", utf16(yamlOf("a"))],
    ["UTF-16BE without a mark", utf16(yamlOf("a")).swap16()],
  ])("%s is refused rather than garbled, as by kubectl", async ([, content]) => {
    expect(await refusalOf(read(content))).toMatch(/is neither UTF-8 nor UTF-16 with a byte-order mark/);
  });
});

describe("shapes", () => {
  const both = ["a", "b"].map(objectOf);

  test.for([
    ["documents among empty ones", `---\n# nothing\n---\n${yamlOf("a")}---\n---\nnull\n---\n${yamlOf("b")}...\n`],
    ["a JSON array", JSON.stringify(both)],
    ["a List in JSON with tabs", JSON.stringify({ apiVersion: "v1", kind: "List", items: both }, null, "\t")],
    ["a typed List", JSON.stringify({ apiVersion: "v1", kind: "ConfigMapList", metadata: {}, items: both })],
  ])("%s give their objects in order", async ([, content]) => {
    expect(await objectsIn(content)).toEqual(both);
  });

  test("each object knows the line on which it starts", async () => {
    const entries = await read(`# one\n${yamlOf("a")}---\n\n${yamlOf("b")}`);
    expect(entries.map(({ place }) => place.replace(/.*\//, ""))).toEqual(["app.yaml:2", "app.yaml:8"]);
  });

  test("anchors and merge keys are expanded", async () => {
    const [{ spec }] = await objectsIn(
      yamlOf("a", "spec:\n  a: &base {p: 1, q: 2}\n  b: *base\n  c: {<<: *base, q: 3}"),
    );
    expect(spec).toEqual({ a: { p: 1, q: 2 }, b: { p: 1, q: 2 }, c: { p: 1, q: 3 } });
  });

  test("an export loses what its cluster added", async () => {
    const metadata = { name: "a", namespace: "team", labels: { app: "a" } };
    const added = {
      uid: "1",
      resourceVersion: "2",
      generation: 3,
      creationTimestamp: null,
      managedFields: [{ manager: "kubectl" }],
      ownerReferences: [{ apiVersion: "v1", kind: "Secret", name: "owner", uid: "4" }],
      annotations: { "kubectl.kubernetes.io/last-applied-configuration": "{}" },
    };
    const exported = { ...objectOf("a"), metadata: { ...metadata, ...added }, status: { phase: "Old" } };
    expect(await objectsIn(JSON.stringify(exported))).toEqual([{ ...objectOf("a"), metadata }]);
  });

  test("generateName stands in for a name", async () => {
    const object = { ...objectOf(""), metadata: { generateName: "a-" } };
    expect(await objectsIn(JSON.stringify(object))).toMatchObject([object]);
  });
});

test.for([
  ["0644", 420],
  ["0o644", 420],
  ["0x1F", 31],
  ["1e3", 1000],
  [".5", 0.5],
  ["yes", true],
  ["off", false],
  ["'0644'", "0644"],
  ["!!str 12", "12"],
  ["!!int 12", 12],
  ["2024-01-01", "2024-01-01"],
  ["1:30", "1:30"],
  ["1.2.3", "1.2.3"],
  [".", "."],
  ["e2", "e2"],
])("the scalar %s is read as kubectl reads it", async ([scalar, value]) => {
  expect(await objectsIn(yamlOf("a", `value: ${scalar}\n`))).toMatchObject([{ value }]);
});

describe("refusals", () => {
  const levels = [..."bcdefghij"].map((name, i) => `${name}: &${name} [${Array(9).fill(`*${"abcdefghi"[i]}`)}]\n`);

  test.for([
    ["bad indentation", yamlOf("a", " labels: {}\n"), /app\.yaml:5: this is not valid YAML/],
    ["a tab", yamlOf("a", "data:\n\tkey: value\n"), /app\.yaml:6: this is not valid YAML: Tabs/],
    ["a Markdown fence", `\`\`\`yaml\n${yamlOf("a")}\`\`\`\n`, /app\.yaml:1: .*Markdown fence/],
    ["a comment in JSON", `// note\n${JSON.stringify(objectOf("a"), null, 2)}`, /app\.yaml:1: .*starts with #/],
    ["a no-break space", yamlOf("a").replace(" ", "\u00a0"), /app\.yaml:1: .*no-break space/],
    ["a repeated key", yamlOf("a", "kind: Secret\n"), /app\.yaml:5: .*unique/],
    ["a missing kind", `${yamlOf("a")}---\napiVersion: v1\n`, /app\.yaml:6: .*needs apiVersion and kind/],
    ["prose", "Dear reader", /app\.yaml:1: .*needs apiVersion and kind/],
    ["missing metadata", "apiVersion: v1\nkind: Secret\n", /app\.yaml:1: .*metadata/],
    ["a missing name", yamlOf(""), /app\.yaml:1: this ConfigMap needs metadata\.name/],
    ["a label that is a number", yamlOf("a", "  labels: {version: 1}\n"), /:1: metadata\.labels\.version: .*string/],
    ["an unknown alias", yamlOf("a", "data: *absent\n"), /app\.yaml:5: .*absent/],
    ["an alias inside its anchor", yamlOf("a", "data: &loop {a: *loop}\n"), /\*loop is inside its own anchor/],
    [
      "an alias bomb",
      yamlOf("a", `a: &a [text]\n${levels.join("")}`),
      /app\.yaml:11: .*aliases stand for more than 2 MiB/,
    ],
    ["an empty file", "", /app\.yaml holds no object/],
    ["an empty List", '{"apiVersion": "v1", "kind": "List", "items": []}', /app\.yaml holds no object/],
    ["a file above the limit", `#${"x".repeat(4 * 1024 * 1024)}`, /larger than 4 MiB/],
  ])("%s gets one line with the cause", async ([, content, expected]) => {
    expect(await refusalOf(read(content))).toMatch(expected);
  });

  test("a missing file and a folder are named as such", async () => {
    const directory = scratchDirectory();
    expect(await refusalOf(readManifests(join(directory, "absent")))).toMatch(/there is no such file/);
    expect(await refusalOf(readManifests(directory))).toMatch(/it is a folder/);
  });
});
