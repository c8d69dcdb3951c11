import { describe, expect, test } from "vitest";
import { admission } from "../../../functions/admission/function.ts";
import { clusterWithAdmission } from "../../../infra/fakes/memory/admission.ts";
import { MemoryCluster } from "../../../infra/fakes/memory/cluster.ts";
import { ConfigMap } from "../../../shared/api/kubernetes.ts";
import { Service } from "../../../shared/api/serving.ts";
import { parseSettings } from "../../../shared/config/settings.ts";
import { accepted, manifest, service, submit } from "../../support/reviews.ts";

const config = { "config-knap": { "build-kinds": "[{apiVersion: batch/v1, kind: Job}]" } };
const job = (n = 1) => ({ "knap.dev/build": `{apiVersion: batch/v1, kind: Job, spec: {backoffLimit: ${n}}}` });
const building = (annotations = job(), pod = {}, metadata = {}) =>
  service(pod, { metadata: { annotations, ...metadata } });
const hashOf = ({ spec }) => spec.template.metadata?.annotations["knap.dev/build-hash"];
const DENIED =
  'metadata.annotations.knap.dev/build: "alice" may not create jobs.batch in ns, and so cannot ask for this build';

/** Options for `submit`, with an authorizer that always gives one answer. */
function authorizer(allowed, more = {}) {
  const asked = [];
  const api = Object.assign(new MemoryCluster(), {
    async create(_kind, review) {
      asked.push(review.spec);
      return { ...review, status: { allowed } };
    },
  });
  return { api, asked, config, ...more };
}

test("the authorizer is asked about the whole user", async () => {
  const userInfo = { username: "alice", uid: "7", groups: ["dev"], extra: { scopes: ["a"] } };
  const options = authorizer(false, { request: { userInfo } });
  expect((await submit(building(), options)).refusal).toBe(DENIED);
  const resourceAttributes = { verb: "create", group: "batch", version: "v1", resource: "jobs", namespace: "ns" };
  expect(options.asked).toEqual([
    { user: "alice", uid: "7", groups: ["dev"], extra: userInfo.extra, resourceAttributes },
  ]);
});

test.each([
  ["{apiVersion: v1, kind: Pod}", "is not among the build-kinds"],
  ["{", "is not YAML or JSON"],
])("the build %s is refused", async (text, message) => {
  expect((await submit(building({ "knap.dev/build": text }), authorizer(true))).refusal).toContain(message);
});

test("the template's hash follows the build, and goes with it", async () => {
  const old = await accepted(building(), authorizer(true));
  expect(hashOf(old)).toMatch(/^[0-9a-f]{16}$/);
  const edit = (annotations) =>
    accepted({ ...old, metadata: { ...old.metadata, annotations } }, authorizer(true, { old }));
  expect(hashOf(await edit(job(2)))).not.toBe(hashOf(old));
  expect((await edit({})).spec.template).toEqual((await accepted(service())).spec.template);
});

test("a change of the build or the template is checked, and no other", async () => {
  const old = await accepted(building(), authorizer(true));
  const refusalOf = async (object) => (await submit(object, authorizer(false, { old }))).refusal;
  expect(await refusalOf(building(job(2)))).toBe(DENIED);
  expect(await refusalOf(building(job(), { timeoutSeconds: 5 }))).toBe(DENIED);
  expect(await refusalOf(building(job(), {}, { labels: { a: "b" } }))).toBeUndefined();
});

test("a build whose kind is no longer allowed keeps its template", async () => {
  const old = await accepted(building(), authorizer(true));
  expect(await accepted(building(), { old })).toEqual(old);
});

describe("a Configuration that claims a Service", () => {
  test.each([
    ["that has its build", {}, undefined],
    ["that does not exist", { name: "other" }, DENIED],
    ["with another UID", { uid: "2" }, DENIED],
    ["that is being deleted", { deletionTimestamp: "2030-01-01T00:00:00Z" }, DENIED],
    ["with another build", { annotations: job(2) }, DENIED],
  ])("%s", async (_name, difference, refusal) => {
    const options = authorizer(false);
    options.api.seed(Service, building(job(), {}, { uid: "1", ...difference }));
    const ownerReferences = [
      { apiVersion: Service.apiVersion, kind: "Service", name: "app", uid: "1", controller: true },
    ];
    const child = manifest("Configuration", service().spec, { annotations: job(), ownerReferences });
    expect((await submit(child, options)).refusal).toBe(refusal);
  });
});

test("the permissions are needed only once a kind is allowed", () => {
  const needed = (maps) => admission.optionalPermissions(parseSettings(maps).knap).map(({ kind }) => kind.kind);
  expect([needed({}), needed(config)]).toEqual([[], ["SubjectAccessReview", "Service"]]);
});

test("the in-memory cluster's user may build", async () => {
  const cluster = clusterWithAdmission(admission);
  cluster.seed(ConfigMap, {
    metadata: { namespace: "knative-serving", name: "config-knap" },
    data: config["config-knap"],
  });
  expect(hashOf(await cluster.create(Service, building()))).toBeDefined();
});
