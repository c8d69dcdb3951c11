import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { convertFiles } from "../../infra/cli/commands/convert.ts";
import { fieldPath } from "../../shared/api/problems.ts";
import { parseSettings } from "../../shared/config/settings.ts";
import { buildIn } from "../../shared/serving/builds.ts";
import { convert } from "../../shared/serving/conversion/convert.ts";
import { scratchDirectory } from "../support/processes.ts";

const container = { image: "app" };
const configuration = { revisionTemplate: { spec: { container } } };
const template = { spec: { containers: [container] } };
const LATEST = { tag: "latest", latestRevision: true, percent: 0 };

const old = (kind, spec, version = "v1alpha1") => ({
  apiVersion: `serving.knative.dev/${version}`,
  kind,
  metadata: { name: "app" },
  spec,
});
const release = (revisions, rolloutPercent?) => ({ release: { revisions, rolloutPercent, configuration } });
const remarksOn = (object, refusal) =>
  convert(object)
    .remarks.filter((remark) => remark.refusal === refusal)
    .map(({ path }) => fieldPath(path));

describe("specs", () => {
  test.for([
    ["runLatest", { runLatest: { configuration } }, [{ latestRevision: true, percent: 100 }]],
    ["pinned", { pinned: { revisionName: "a", configuration } }, [{ revisionName: "a", percent: 100 }]],
    ["a release", release(["a"]), [{ tag: "current", revisionName: "a", percent: 100 }, LATEST]],
    [
      "a release with a candidate",
      release(["a", "@latest"], 20),
      [
        { tag: "current", revisionName: "a", percent: 80 },
        { tag: "candidate", latestRevision: true, percent: 20 },
        LATEST,
      ],
    ],
    ["inline fields", { ...configuration, traffic: [{ name: "a", percent: 100 }] }, [{ tag: "a", percent: 100 }]],
  ])("a Service with %s", ([, spec, traffic]) => {
    expect(convert(old("Service", spec))).toEqual({ object: old("Service", { template, traffic }, "v1"), remarks: [] });
  });

  test.for([
    ["Service", "v1beta1", { template }, { template }],
    ["Configuration", "v1alpha1", configuration, { template }],
    ["Route", "v1alpha1", { traffic: [{ name: "a" }, { tag: "b" }] }, { traffic: [{ tag: "a" }, { tag: "b" }] }],
    ["Revision", "v1alpha1", { container, timeoutSeconds: 5 }, { ...template.spec, timeoutSeconds: 5 }],
  ])("a %s of %s", ([kind, version, spec, expected]) => {
    expect(convert(old(kind, spec, version))).toEqual({ object: old(kind, expected, "v1"), remarks: [] });
  });

  test("a DomainMapping becomes v1beta1", () => {
    const spec = { ref: { name: "app" } };
    expect(convert(old("DomainMapping", spec)).object).toEqual(old("DomainMapping", spec, "v1beta1"));
  });

  test.for([
    ["Single", undefined, 1],
    ["Single", 0, 1],
    ["Multi", undefined, 0],
    ["Multi", 8, 8],
  ])("the model %s with the limit %s is %s", ([concurrencyModel, containerConcurrency, expected]) => {
    const { spec } = convert(old("Revision", { container, concurrencyModel, containerConcurrency })).object;
    expect(spec).toEqual({ ...template.spec, containerConcurrency: expected });
  });

  test("manual becomes an annotation", () => {
    const service = old("Service", { manual: {} });
    expect(convert(service).object.metadata.annotations).toEqual({ "knap.dev/manual": "true" });
    expect(remarksOn(service, false)).toEqual(["spec.manual"]);
  });

  const job = { apiVersion: "batch/v1", kind: "Job", spec: { backoffLimit: 0, note: "1" } };
  test.for([
    ["an object", job, job],
    ["a bare spec", { steps: [] }, { apiVersion: "build.knative.dev/v1alpha1", kind: "Build", spec: { steps: [] } }],
  ])("a build that is %s becomes an annotation that knap reads", ([, build, expected]) => {
    const { object } = convert(old("Service", { runLatest: { configuration: { ...configuration, build } } }));
    const kinds = JSON.stringify([{ apiVersion: expected.apiVersion, kind: expected.kind }]);
    const { knap } = parseSettings({ "config-knap": { "build-kinds": kinds } });
    expect(buildIn(object.metadata.annotations, knap).manifest).toEqual(expected);
  });

  test("a mistyped group and a missing name are refused", () => {
    const route = old("Route", {});
    expect(remarksOn({ ...route, apiVersion: " Serving.knative.dev/v1alpha1" }, true)).toEqual(["apiVersion"]);
    expect(remarksOn({ ...route, metadata: { name: null } }, true)).toEqual(["metadata.name"]);
  });

  test("what is left out is noted, and the input is not changed", () => {
    const revision = { ...old("Revision", { container, generation: 1, servingState: "Active" }), status: {} };
    const before = structuredClone(revision);
    expect(remarksOn(revision, false)).toEqual(["spec.generation", "spec.servingState", "status"]);
    expect(revision).toEqual(before);
  });

  test.for([
    ["spec.pinned", "Service", { runLatest: { configuration }, pinned: {} }],
    ["spec.traffic", "Service", { runLatest: { configuration }, traffic: [] }],
    ["spec.runLatest.configuration", "Service", { runLatest: {} }],
    ["spec.runLatest.extra", "Service", { runLatest: { configuration, extra: 1 } }],
    ["spec.pinned.revisionName", "Service", { pinned: { configuration } }],
    ["spec.release.revisions", "Service", release(["a", "b", "c"])],
    ["spec.release.revisions[1]", "Service", release(["a", "@newest"])],
    ["spec.release.rolloutPercent", "Service", release(["a"], 10)],
    ["spec.release.rolloutPercent", "Service", release(["a", "b"], "10")],
    ["spec.release.rolloutPercent", "Service", release(["a", "b"], 100)],
    ["spec.revisionTemplate", "Configuration", { ...configuration, template }],
    ["spec.build", "Configuration", { ...configuration, build: { kind: "Job" } }],
    ["spec.traffic", "Route", { traffic: "all" }],
    ["spec.traffic[0].name", "Route", { traffic: [{ name: "a", tag: "b" }] }],
    ["spec.container", "Revision", { container, containers: [container] }],
    ["spec.container", "Revision", { container: [container] }],
    ["spec.buildRef", "Revision", { container, buildRef: { name: "a" } }],
    ["spec.servingState", "Revision", { container, servingState: "Retired" }],
    ["spec.concurrencyModel", "Revision", { container, concurrencyModel: "Single", containerConcurrency: 5 }],
    ["spec.timeout", "Revision", { container, timeout: 5 }],
    ["kind", "Gadget", {}],
    ["apiVersion", "Route", {}, "v1alpha2"],
  ])("%s of a %s is refused in %j", ([path, kind, spec, version]) => {
    expect(remarksOn(old(kind, spec, version), true)).toEqual([path]);
  });
});

describe("files", () => {
  async function run(output, ...contents) {
    const directory = scratchDirectory();
    const filename = contents.map((_, index) => join(directory, `${index}.yaml`));
    for (const [index, content] of contents.entries()) writeFileSync(filename[index], content);
    const result = await convertFiles({ filename, output });
    return { ...result, messages: result.messages.map((message) => message.replace(`${directory}/`, "")) };
  }
  const head = (kind) => `apiVersion: serving.knative.dev/v1alpha1\nkind: ${kind}\nmetadata:\n  name: app\n`;
  const withValue = (value) => `${head("Revision")}spec:\n  container:\n    value: ${value}\n`;
  const OTHER = "# kept\napiVersion: v1\nkind: Service # too\nmetadata: {name: 'a', uid: null}\nmode: 0644\n";

  test("other documents keep their text, across markers and files", async () => {
    const current = "apiVersion: serving.knative.dev/v1\nkind: Route\nspec: {unknown: yes}";
    expect(await run("yaml", `---\n${OTHER}...\n---\n---\n${current}`, OTHER)).toEqual({
      output: [OTHER, `${current}\n`, OTHER].join("---\n"),
      messages: [],
    });
  });

  test.for(["0644", "0o644", "0x1F", "1.10", "1e3", "yes", "12345678901234567890", "null", "100m"])(
    "the plain value %s keeps its text",
    async (value) => {
      expect((await run("yaml", withValue(value))).output).toContain(`value: ${value}\n`);
    },
  );

  test.for(["0644", "0o644", "0X1F", "1_0", "1e3", "yes", "n", "null", "", "1:30", "2024-01-01", "<<", "=", " \n"])(
    "the text %j stays text",
    async (value) => {
      const quoted = JSON.stringify(value);
      expect((await run("yaml", withValue(quoted))).output).toContain(`value: ${quoted}\n`);
    },
  );

  test.for(["a\n b\n\n", " a\nb", "a\u0085b\u2028", "a: b #c"])("the text %j reads back", async (value) => {
    const { output } = await run("yaml", withValue(JSON.stringify(value)));
    expect(output).not.toMatch(/[\u0085\u2028]/);
    expect(parse(output).spec.containers).toEqual([{ value }]);
  });

  test.for([
    ["0644", "420"],
    ["yes", "true"],
    ["1.10", "1.10"],
    ["12345678901234567890", "12345678901234567890"],
  ])("in JSON, %s is %s", async ([value, expected]) => {
    expect((await run("json", withValue(value))).output).toContain(`"value": ${expected}\n`);
  });

  test("a List's items are converted, and several objects are a List in JSON", async () => {
    const list = JSON.stringify({ apiVersion: "v1", kind: "List", items: [old("Route", {})] });
    const { kind, items } = JSON.parse((await run("json", list, OTHER)).output);
    expect([kind, ...items.map(({ apiVersion }) => apiVersion)]).toEqual(["List", "serving.knative.dev/v1", "v1"]);
  });

  test("each refusal has its file, line and path, and nothing is printed", async () => {
    const route = `${head("Route")}spec:\n  traffic:\n  - tag: a\n  - tag: b\n    weight: 1\n`;
    expect(await run("yaml", OTHER, `${route}---\n${head("Service")}spec:\n  runLatest: {}\n`)).toEqual({
      messages: [
        "1.yaml:9: spec.traffic[1].weight: has no place in v1; move or remove it.",
        "1.yaml:16: spec.runLatest.configuration: needs revisionTemplate or template.",
      ],
    });
  });

  test("lost comments are noted", async () => {
    const { messages } = await run("yaml", withValue("a # why"));
    expect(messages).toEqual(["0.yaml:1: note: this document's comments are left out."]);
  });

  test.for([
    ["", /holds no object/],
    ["prose", /0\.yaml:1: .*needs apiVersion and kind/],
    [withValue(".inf"), /no number in JSON/],
    [withValue("!!set {a}"), /no form in JSON/],
  ])("%j is refused", async ([content, expected]) => {
    await expect(run("yaml", content)).rejects.toThrow(expected);
  });
});
