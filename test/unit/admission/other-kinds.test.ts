import { describe, expect, test } from "vitest";
import { admission } from "../../../functions/admission/function.ts";
import { webhookManifests } from "../../../infra/install/webhooks.ts";
import { accepted, manifest, submit } from "../../support/reviews.ts";

describe("a DomainMapping", () => {
  const ref = { apiVersion: "serving.knative.dev/v1", kind: "Service", name: "app" };
  const mapping = (more = {}, name = "app.example.com") =>
    manifest("DomainMapping", { ref: { ...ref, ...more } }, { name });

  test("gets its own namespace and its authors", async () => {
    const { spec, metadata } = await accepted(mapping());
    expect(spec).toEqual({ ref: { ...ref, namespace: "ns" } });
    expect(metadata.annotations["serving.knative.dev/creator"]).toBe("alice");
  });

  test.each([
    ["metadata.name", mapping({}, "app")],
    ["metadata.name", mapping({}, "app.ns.svc.cluster.local")],
    ["spec.ref.kind", mapping({ kind: undefined })],
    ["spec.ref.group", mapping({ group: "apps" })],
    ["spec.ref.namespace", mapping({ namespace: "other" })],
  ])("is refused at %s", async (path, object) => {
    expect((await submit(object)).refusal).toContain(`${path}: `);
  });
});

describe("an internal object", () => {
  const internal = (kind, spec, metadata = {}) => ({
    ...manifest(kind, spec, metadata),
    apiVersion: `${["PodAutoscaler", "Metric"].includes(kind) ? "autoscaling" : "networking"}.internal.knative.dev/v1alpha1`,
  });
  const workload = { apiVersion: "apps/v1", kind: "Deployment", name: "app" };
  const split = { serviceName: "app", serviceNamespace: "ns", servicePort: 80 };
  const routing = (...splits) => ({ rules: [{ http: { paths: [{ splits }] } }] });

  test.each([
    ["PodAutoscaler", { scaleTargetRef: { ...workload, name: "" } }, "spec.scaleTargetRef.name"],
    ["Metric", {}, "spec"],
    ["ServerlessService", { mode: "Idle", objectRef: workload }, "spec.mode"],
    ["Ingress", routing({ ...split, serviceNamespace: "other" }), "splits[0].serviceNamespace"],
    ["Ingress", routing(split, split), "paths[0].splits"],
    ["Certificate", { dnsNames: ["a.example.com"], domain: "ample.com", secretName: "a" }, "spec.domain"],
  ])("of kind %s with %j is refused, unless it has an owner", async (kind, spec, path) => {
    expect((await submit(internal(kind, spec))).refusal).toContain(`${path}: `);
    const ownerReferences = [{ apiVersion: "v1", kind: "Owner", name: "a", uid: "1" }];
    expect((await submit(internal(kind, spec, { ownerReferences }))).patch).toEqual([]);
  });

  test("gets defaults", async () => {
    expect((await accepted(internal("Ingress", routing(split)))).spec.rules).toEqual([
      { visibility: "ExternalIP", http: { paths: [{ splits: [{ ...split, percent: 100 }] }] } },
    ]);
    expect((await accepted(internal("PodAutoscaler", { scaleTargetRef: workload }))).metadata.annotations).toEqual({
      "autoscaling.knative.dev/class": "kpa.autoscaling.knative.dev",
      "autoscaling.knative.dev/metric": "concurrency",
    });
  });

  test("is never held up by an outage", () => {
    const webhooks = webhookManifests({ url: "https://127.0.0.1", kinds: admission.kinds }).flatMap(
      ({ object }) => object.webhooks,
    );
    const covering = webhooks.filter(({ rules }) => rules.some(({ apiGroups }) => apiGroups[0].includes(".internal.")));
    expect(covering.map(({ failurePolicy }) => failurePolicy)).toEqual(["Ignore", "Ignore"]);
  });
});
