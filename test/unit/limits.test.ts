// Each limit at its value and just past it. The far larger cases would hang or overflow the stack without their limit.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { admission } from "../../functions/admission/function.ts";
import { readManifests } from "../../infra/cli/manifests/manifests.ts";
import { readSources } from "../../infra/cli/manifests/sources.ts";
import { MemoryCluster } from "../../infra/fakes/memory/cluster.ts";
import { auditHandler } from "../../infra/hosts/agent/audit-webhook.ts";
import { Reply, receive } from "../../infra/runtime/queue/push.ts";
import { answerReview, STAGES } from "../../shared/reconcile/admission.ts";
import { buildReferenceIn } from "../../shared/serving/builds.ts";
import { LIMITS } from "../../shared/util/limits.ts";
import { compileTemplate } from "../../shared/util/text/template.ts";
import { parseEmbeddedYaml } from "../../shared/util/text/yaml.ts";
import { scratchDirectory } from "../support/processes.ts";
import { recordedLog } from "../support/recorded-log.ts";
import { manifest, reviewOf, service, submit } from "../support/reviews.ts";

const FAR = 50_000;
const TOO_DEEP = "nested more than 200 levels deep";
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const brackets = (levels, inner = "") => "[".repeat(levels) + inner + "]".repeat(levels);
const nested = (levels) => JSON.parse(brackets(levels));

describe.for([readManifests, readSources])("a manifest file, for $name", (reader) => {
  const HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";
  function read(text) {
    const file = join(scratchDirectory(), "app.yaml");
    writeFileSync(file, text);
    return reader(file);
  }

  test("may have 4 MiB", async () => {
    const sized = (bytes) => read(`${HEAD}#`.padEnd(bytes, "x"));
    expect(await sized(LIMITS.manifestBytes)).toHaveLength(1);
    await expect(sized(LIMITS.manifestBytes + 1)).rejects.toThrow("it is larger than 4 MiB");
  });

  test("may be nested 200 levels deep", async () => {
    const deep = (levels) => read(`${HEAD}data: ${brackets(levels - 1)}`);
    expect(await deep(LIMITS.nesting)).toHaveLength(1);
    for (const levels of [LIMITS.nesting + 1, FAR])
      await expect(deep(levels)).rejects.toThrow(`app.yaml:4: this YAML is past a limit: it is ${TOO_DEEP}.`);
  });

  test("may use an anchor hundreds of times, in merges too", async () => {
    const items = times(300, (index) => `- {<<: *first, metadata: {name: n${index}}}\n`);
    const found = await read(`- &first {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}\n${items.join("")}`);
    expect(found.flatMap((entry) => entry.objects ?? entry).map(({ object }) => object.kind)).toEqual(
      Array(301).fill("ConfigMap"),
    );
  });

  test("shares one allowance for aliases among its documents", async () => {
    const half = `${HEAD}a: &a ${"x".repeat(LIMITS.aliasedBytes / 4)}\nb: [*a, *a]\n`;
    expect(await read(`${half}---\n${half}`)).toHaveLength(2);
    await expect(read(`${half}---\n${half}c: &c x\nd: *c`)).rejects.toThrow(
      "app.yaml:13: this YAML is past a limit: its aliases stand for more than 2 MiB.",
    );
  });

  test("may have 10,000 documents", async () => {
    const documents = (count) => read(HEAD + "---\n".repeat(count - 1));
    expect(await documents(LIMITS.manifestDocuments)).toHaveLength(1);
    await expect(documents(LIMITS.manifestDocuments + 1)).rejects.toThrow("more than 10000 documents");
  });
});

describe("YAML in an annotation or a setting", () => {
  const chain = (count, link) =>
    ["a0: &a0 {}", ...times(count, (i) => `a${i + 1}: &a${i + 1} ${link(`*a${i}`)}`)].join("\n");
  const BOMB = chain(60, (alias) => `[${alias}, ${alias}]`);

  test("may have 256 KiB", () => {
    expect(parseEmbeddedYaml("x".repeat(LIMITS.embeddedYamlBytes))).toHaveLength(LIMITS.embeddedYamlBytes);
    expect(() => parseEmbeddedYaml("x".repeat(LIMITS.embeddedYamlBytes + 1))).toThrow("it is larger than 256 KiB");
  });

  test.for(
    Object.entries({
      "block lists": (levels) => `${"- ".repeat(levels)}a`,
      "flow maps": (levels) => `${"{a: ".repeat(levels)}a${"}".repeat(levels)}`,
      "pairs in flow lists": (levels) => `${"[a: ".repeat(100)}${brackets(levels - 200, "a")}${"]".repeat(100)}`,
      aliases: (levels) => `- &a ${brackets(100)}\n- ${brackets(levels - 101, "*a")}`,
    }),
  )("may be nested 200 levels deep, by %s", ([, deep]) => {
    expect(parseEmbeddedYaml(deep(LIMITS.nesting))).toBeTypeOf("object");
    for (const levels of [LIMITS.nesting + 1, FAR]) expect(() => parseEmbeddedYaml(deep(levels))).toThrow(TOO_DEEP);
  });

  test.for([
    ["aliases that double", BOMB, "aliases stand for more than 2 MiB"],
    ["merges that double", chain(60, (alias) => `{<<: [${alias}, ${alias}]}`), "aliases stand for more than 2 MiB"],
    ["keys inside keys", `${"{".repeat(150)}a${"}".repeat(150)}`, "a key cannot be a list or a map"],
    ["a repeat after many keys", `{${times(20_000, (index) => `k${index}`)},k0}`, "keys must be unique"],
    ["a second document", "a\n---\nb", "a second document begins at line 2, column 1"],
  ])("with %s is refused", ([, text, words]) => {
    expect(() => parseEmbeddedYaml(text, { merge: true })).toThrow(words);
  });

  test.for([
    [BOMB, "aliases stand for more than 2 MiB"],
    [brackets(FAR), TOO_DEEP],
  ])("past a limit is refused by admission, with its field (%#)", async ([text, words]) => {
    const config = { "config-knap": { "build-kinds": "[{apiVersion: batch/v1, kind: Job}]" } };
    const building = service({}, { metadata: { annotations: { "knap.dev/build": text } } });
    expect((await submit(building, { config })).refusal).toMatch(new RegExp(`knap.dev/build: .*${words}`));
    const metadata = { namespace: "knative-serving", name: "config-domain" };
    const configMap = { apiVersion: "v1", kind: "ConfigMap", metadata, data: { "example.org": text } };
    expect((await submit(configMap)).refusal).toMatch(new RegExp(`data.example.org: .*${words}`));
  });

  test("deep JSON in one of knap's own annotations counts as none", () => {
    expect(buildReferenceIn({ "knap.dev/build-ref": brackets(FAR) })).toBeUndefined();
  });
});

describe("admission", () => {
  /** Added after the review is made, since JSON.stringify would overflow. */
  function verdicts(levels, oldLevels?, oldMetadata = {}) {
    const review = reviewOf(service(), oldLevels ? service({}, { metadata: oldMetadata }) : null);
    review.request.object.spec.extra = nested(levels - 2);
    if (oldLevels) review.request.oldObject.spec.extra = nested(oldLevels - 2);
    return Promise.all(
      STAGES.map(async (stage) => {
        const { response } = await answerReview(admission, new MemoryCluster(), stage, review);
        return response.status?.message ?? "allowed";
      }),
    );
  }
  const [ALLOWED, REFUSED] = [Array(2).fill("allowed"), Array(2).fill(`body: is ${TOO_DEEP}`)];

  test("takes an object of 200 levels", async () => {
    expect(await verdicts(LIMITS.nesting)).toEqual(ALLOWED);
    expect(await verdicts(LIMITS.nesting + 1)).toEqual(REFUSED);
    expect(await verdicts(FAR)).toEqual(REFUSED);
  });

  test("lets a deeper one that was stored without it be repaired or finalized, and nothing else", async () => {
    const leaving = { deletionTimestamp: "2025-01-01T00:00:00Z" };
    expect(await verdicts(3, FAR)).toEqual(ALLOWED);
    expect(await verdicts(FAR, FAR, leaving)).toEqual(ALLOWED);
    expect(await verdicts(FAR, FAR)).toEqual(REFUSED);
    expect(await verdicts(FAR, 3, leaving)).toEqual(REFUSED);
  });

  test.for(["Service", "Route"])("takes a %s with 500 targets", async (kind) => {
    const refusalOf = async (count) => {
      const traffic = times(count, (index) => ({ revisionName: "r", tag: `t${index}`, percent: index ? 0 : 100 }));
      return (await submit(kind === "Route" ? manifest(kind, { traffic }) : service({}, { traffic }))).refusal;
    };
    expect(await refusalOf(LIMITS.trafficTargets)).toBeUndefined();
    for (const count of [LIMITS.trafficTargets + 1, 5000])
      expect(await refusalOf(count)).toBe(`spec.traffic: has ${count} targets, and may have at most 500`);
  });

  test("names 100 problems, and counts the rest", async () => {
    const refusalOf = async (count) => (await submit(manifest("Route", { traffic: Array(count).fill(1) }))).refusal;
    expect(await refusalOf(LIMITS.problems)).toMatch(/traffic\[99\]: [^;]+$/);
    expect(await refusalOf(LIMITS.problems + 1)).toMatch(/traffic\[99\]: [^;]+; and 1 more$/);
  });

  test("does not compare every key of a ConfigMap with every line of its example", async () => {
    const data = Object.fromEntries(times(10_000, (index) => [`some-key-${index}`, ""]));
    data._example = times(10_000, (index) => `some-kez-${index}: ""`).join("\n");
    const metadata = { namespace: "knative-serving", name: "config-gc" };
    expect((await submit({ apiVersion: "v1", kind: "ConfigMap", metadata, data })).warnings).toHaveLength(100);
  });
});

describe("a pushed message", () => {
  async function outcomeOf(text) {
    const [queue, take] = [new Reply(), vi.fn()];
    await receive({ message: { data: Buffer.from(text).toString("base64") } }, { queue, log: recordedLog() }, take);
    return [...take.mock.calls.map(() => "taken"), ...queue.deadLetters.map(({ error }) => error)];
  }

  test("may have 1 MiB", async () => {
    const sized = (bytes) => outcomeOf(JSON.stringify("x".repeat(bytes - 2)));
    expect(await sized(LIMITS.messageBytes)).toEqual(["taken"]);
    expect(await sized(LIMITS.messageBytes + 1)).toEqual(["the message is larger than 1 MiB"]);
  });

  test("may be nested 200 levels deep", async () => {
    expect(await outcomeOf(brackets(LIMITS.nesting))).toEqual(["taken"]);
    expect(await outcomeOf(brackets(LIMITS.nesting + 1))).toEqual([`the message is ${TOO_DEEP}`]);
  });
});

describe("an audit batch", () => {
  const handle = auditHandler({ cluster: "main", api: new MemoryCluster(), now: () => 0 }, new Reply());

  test("may have 10,000 events", async () => {
    const batch = (count) => handle("/", { items: Array(count).fill({ verb: "get" }) });
    expect(await batch(LIMITS.auditBatchEvents)).toMatchObject({ status: 200 });
    expect(await batch(LIMITS.auditBatchEvents + 1)).toEqual({
      status: 413,
      body: { error: "The batch has more than 10000 events. Lower --audit-webhook-batch-max-size." },
    });
  });

  test("is not lost to a deep object in one event, which is never read", async () => {
    expect(await handle("/", { items: [{ requestObject: nested(FAR) }] })).toMatchObject({ status: 200 });
  });
});

describe("a template", () => {
  const render = (source) => compileTemplate(source, ["Name"])({ Name: "app" });

  test("may have 4,096 characters", () => {
    expect(render("x".repeat(LIMITS.templateCharacters))).toHaveLength(LIMITS.templateCharacters);
    expect(() => render("x".repeat(LIMITS.templateCharacters + 1))).toThrow("is longer than 4096 characters");
  });

  test("may have 200 levels of parentheses, and as many blocks or pipes as fit", () => {
    const deep = (levels) => render(`{{${"(".repeat(levels)}.Name${")".repeat(levels)}}}`);
    expect(deep(LIMITS.nesting)).toBe("app");
    for (const levels of [LIMITS.nesting + 1, 2000]) expect(() => deep(levels)).toThrow(TOO_DEEP);
    expect(render(`${"{{if 1}}".repeat(270)}a${"{{end}}".repeat(270)}`)).toBe("a");
    expect(render(`{{.Name${"|or".repeat(1360)}}}`)).toBe("app");
  });

  test("cannot double a value without end", () => {
    expect(render(`{{$a := .Name}}${"{{$a := print $a $a}}".repeat(100)}{{len $a}}`)).toBe("4096");
  });
});
