import { describe, expect, test } from "vitest";
import { admission } from "../../../functions/admission/function.ts";
import { MemoryCluster } from "../../../infra/fakes/memory/cluster.ts";
import { answerReview } from "../../../shared/reconcile/admission.ts";
import { UnusableMessage } from "../../../shared/util/errors.ts";
import { manifest, reviewOf, service, submit } from "../../support/reviews.ts";

const answer = (stage, body) => answerReview(admission, new MemoryCluster(), stage, body);

test("a refusal is an AdmissionReview with the request's uid", async () => {
  expect(await answer("validation", reviewOf(manifest("Service", {})))).toEqual({
    apiVersion: "admission.k8s.io/v1",
    kind: "AdmissionReview",
    response: {
      uid: "review-1",
      allowed: false,
      status: {
        code: 400,
        reason: "BadRequest",
        message: "spec.template.spec.containers: needs at least one container",
      },
    },
  });
});

test("only the defaulting stage sends a patch", async () => {
  expect((await answer("defaulting", reviewOf(service()))).response.patchType).toBe("JSONPatch");
  expect((await answer("validation", reviewOf(service()))).response).toEqual({ uid: "review-1", allowed: true });
});

test.each([
  ["a deletion", reviewOf(null, manifest("Service", {}))],
  ["a Kubernetes Service", reviewOf({ ...manifest("Service", {}), apiVersion: "v1" })],
  ["an unknown kind", reviewOf(manifest("Widget", {}))],
])("%s is let through", async (_name, review) => {
  expect((await answer("validation", review)).response).toEqual({ uid: "review-1", allowed: true });
});

test.each([[undefined], [null], ["text"], [[]], [{}], [{ request: { uid: 1, kind: { kind: "Service" } } }]])(
  "%j is not a review",
  async (body) => {
    await expect(answer("validation", body)).rejects.toThrow(UnusableMessage);
  },
);

test("an object of the wrong shape is refused at either stage", async () => {
  const review = reviewOf(manifest("Service", { traffic: "all" }));
  for (const stage of ["defaulting", "validation"]) {
    expect((await answer(stage, review)).response.status.message).toMatch(/^spec\.traffic: /);
  }
});

describe("a ConfigMap", () => {
  const configMap = (name, data, namespace = "knative-serving") => ({
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { namespace, name },
    data,
  });
  const bad = { "min-non-active-revisions": "few" };

  test("of Knative's is refused at its bad key", async () => {
    expect((await submit(configMap("config-gc", bad))).refusal).toBe(
      'data.min-non-active-revisions: "few" is not a whole number, 0 or more',
    );
  });

  test.each([
    ["that is valid", configMap("config-gc", { "min-non-active-revisions": "2" })],
    ["that is empty", configMap("config-gc")],
    ["in another namespace", configMap("config-gc", bad, "default")],
    ["that knap does not read", configMap("config-other", bad)],
    ["named like a section alone", configMap("gc", bad)],
  ])("%s is let through untouched", async (_name, object) => {
    expect((await submit(object)).patch).toEqual([]);
  });

  test("that is already invalid can still have its metadata edited", async () => {
    const object = configMap("config-gc", bad);
    const old = { ...object, metadata: { ...object.metadata, finalizers: ["example.com/hold"] } };
    expect((await submit(object, { old })).refusal).toBeUndefined();
  });
});
