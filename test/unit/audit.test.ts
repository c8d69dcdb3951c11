import { describe, expect, test } from "vitest";
import { audit } from "../../functions/audit/function.ts";
import { MemoryCluster } from "../../infra/fakes/memory/cluster.ts";
import { auditHandler } from "../../infra/hosts/agent/audit-webhook.ts";
import { isBearerOf } from "../../infra/platform/http/bearer.ts";
import { Reply } from "../../infra/runtime/queue/push.ts";
import { Deployment } from "../../shared/api/kubernetes.ts";
import { Revision, Service } from "../../shared/api/serving.ts";
import { keyText } from "../../shared/events/keys.ts";
import { UnusableMessage } from "../../shared/util/errors.ts";

function audience() {
  const api = new MemoryCluster();
  const ownedBy = (kind, name) => [{ apiVersion: "serving.knative.dev/v1", kind, name, uid: "1", controller: true }];
  api.seed(Service, { metadata: { namespace: "ns", name: "app" } });
  api.seed(Revision, {
    metadata: { namespace: "ns", name: "app-1", ownerReferences: ownedBy("Configuration", "app") },
  });
  const labels = { "serving.knative.dev/revision": "app-1" };
  api.seed(Deployment, {
    metadata: { namespace: "ns", name: "web", labels, ownerReferences: ownedBy("Revision", "app-1") },
    spec: {},
  });
  return { cluster: "main", api, now: () => 12_000 };
}

const summary = (deliveries) =>
  deliveries.map(({ message, delayMs }) => keyText(message) + (delayMs ? ` in ${delayMs}` : ""));

/** The same call, as each kind of audit log tells it. */
const SOURCES = {
  async "a Cloud Audit Log entry"(
    { verb, resource, name, subresource, namespace = "ns", user = "dev", failed, dryRun },
    to = audience(),
  ) {
    const [plural, ...group] = resource.split(".");
    const entry = {
      labels: dryRun ? { "command.gke.io/dryRun": "All" } : undefined,
      protoPayload: {
        methodName: [...(group.length > 0 ? group.toReversed() : ["io.k8s.core"]), "v1", plural, subresource, verb]
          .filter(Boolean)
          .join("."),
        resourceName: [group.join(".") || "core", "v1", namespace && "namespaces", namespace, plural, name, subresource]
          .filter(Boolean)
          .join("/"),
        authenticationInfo: { principalEmail: user },
        status: failed ? { code: 10 } : {},
      },
    };
    return summary(await audit.deliveriesFor(to, entry));
  },
  async "an audit webhook event"(
    { verb, resource, name, subresource, namespace = "ns", user = "dev", failed, dryRun },
    to = audience(),
  ) {
    const [plural, ...group] = resource.split(".");
    const event = {
      stage: "ResponseComplete",
      verb,
      requestURI: `/any${dryRun ? "?fieldManager=x&dryRun=All" : ""}`,
      user: { username: user },
      objectRef: { apiGroup: group.join(".") || undefined, resource: plural, namespace, name, subresource },
      responseStatus: { code: failed ? 409 : 200 },
    };
    const queue = new Reply();
    const early = { ...event, stage: "RequestReceived", responseStatus: undefined };
    expect(await auditHandler(to, queue)("/", { items: [early, event, event] })).toMatchObject({ status: 200 });
    return summary(queue.deliveries);
  },
};

const [SERVICES, REVISIONS] = ["services.serving.knative.dev", "revisions.serving.knative.dev"];
const SWEEP = "sweep/ns/everything in 3000";
const FREED = "sweep/ns/name-freed";

describe.each(Object.entries(SOURCES))("%s", (_source, keysOf) => {
  test.each([
    ["an update", { verb: "update", resource: SERVICES, name: "app" }, ["service/ns/app"]],
    [
      "a status write",
      { verb: "patch", resource: REVISIONS, name: "app-1", subresource: "status" },
      ["revision/ns/app-1", "configuration/ns/app"],
    ],
    [
      "an apply, which may create",
      { verb: "patch", resource: REVISIONS, name: "app-1" },
      ["revision/ns/app-1", "configuration/ns/app", "sweep/ns/target-created"],
    ],
    [
      "a scale",
      { verb: "update", resource: "deployments.apps", name: "web", subresource: "scale" },
      ["pod-autoscaler/ns/app-1", "revision/ns/app-1"],
    ],
    ["a create with no name", { verb: "create", resource: SERVICES }, [SWEEP]],
    ["a deletecollection", { verb: "deletecollection", resource: REVISIONS }, [SWEEP]],
    [
      "the deletion of a Service",
      { verb: "delete", resource: SERVICES, name: "gone" },
      ["service/ns/gone", "sweep/ns/address-deleted", SWEEP],
    ],
    [
      "the deletion of a child, whose owner is unknown",
      { verb: "delete", resource: "deployments.apps", name: "gone" },
      [FREED, SWEEP],
    ],
    [
      "the garbage collector's deletion",
      {
        verb: "delete",
        resource: "deployments.apps",
        name: "gone",
        user: "system:serviceaccount:kube-system:generic-garbage-collector",
      },
      [FREED],
    ],
    [
      "a deletion that a finalizer holds up",
      { verb: "delete", resource: REVISIONS, name: "app-1" },
      ["revision/ns/app-1", "configuration/ns/app"],
    ],
    [
      "a change of settings",
      { verb: "update", resource: "configmaps", namespace: "knative-serving", name: "config-gc" },
      ["config/knative-serving/knap-config-snapshot"],
    ],
    [
      "the deletion of all settings",
      { verb: "deletecollection", resource: "configmaps", namespace: "knative-serving" },
      ["sweep//everything in 3000"],
    ],
    ["a ConfigMap elsewhere", { verb: "update", resource: "configmaps", name: "config-gc" }, []],
    ["a pod with no name", { verb: "create", resource: "pods" }, []],
    [
      "a core Service that shares a Knative one's name",
      { verb: "update", resource: "services", name: "app" },
      [FREED, "sweep/ns/address-deleted", SWEEP],
    ],
    [
      "a subresource that leaves the object alone",
      { verb: "create", resource: SERVICES, name: "app", subresource: "proxy" },
      [],
    ],
    ["a failed write", { verb: "update", resource: SERVICES, name: "app", failed: true }, []],
    ["a dry run", { verb: "update", resource: SERVICES, name: "app", dryRun: true }, []],
    ["a read", { verb: "get", resource: SERVICES, name: "app" }, []],
    [
      "the deletion of a claim, which is in no namespace",
      {
        verb: "delete",
        resource: "clusterdomainclaims.networking.internal.knative.dev",
        namespace: "",
        name: "a.test",
      },
      ["sweep//claim-changed"],
    ],
    ["a kind with no trigger", { verb: "update", resource: "secrets", name: "app" }, []],
  ])("%s", async (_name, call, keys) => {
    expect(await keysOf(call)).toEqual(keys);
  });

  test("nothing is swept where the agent also watches", async () => {
    expect(await keysOf({ verb: "deletecollection", resource: REVISIONS }, { ...audience(), watched: true })).toEqual(
      [],
    );
  });

  test("a cluster that does not answer gets a sweep, which has retries", async () => {
    const down = { ...audience(), api: { get: () => Promise.reject(new Error("down")) } };
    expect(await keysOf({ verb: "update", resource: SERVICES, name: "app" }, down)).toEqual([SWEEP]);
  });
});

test("a log entry about a kind with no trigger is ignored, and anything else is unusable", async () => {
  const entry = { protoPayload: { methodName: "io.k8s.core.v1.nodes.update", resourceName: "core/v1/nodes/a" } };
  expect(await audit.deliveriesFor(audience(), entry)).toEqual([]);
  await expect(audit.deliveriesFor(audience(), { textPayload: "hello" })).rejects.toThrow(UnusableMessage);
});

test("the webhook refuses a body that is not an EventList", async () => {
  const answer = await auditHandler(audience(), new Reply())("/", { items: "none" });
  expect(answer).toEqual({ status: 400, body: { error: expect.stringContaining("not an EventList: items: ") } });
});

test("only the whole token passes, and an empty one never does", () => {
  const given = ["Bearer secret", "Bearer secre", "secret", undefined];
  expect(given.map((header) => isBearerOf("secret", header))).toEqual([true, false, false, false]);
  expect(isBearerOf("", "Bearer ")).toBe(false);
});
