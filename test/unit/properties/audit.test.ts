import fc from "fast-check";
import { expect, test } from "vitest";
import { audit } from "../../../functions/audit/function.ts";
import { MemoryCluster } from "../../../infra/fakes/memory/cluster.ts";
import { auditHandler } from "../../../infra/hosts/agent/audit-webhook.ts";
import { Reply } from "../../../infra/runtime/queue/push.ts";
import { groupOf } from "../../../shared/api/schema.ts";
import { WRITE_VERBS } from "../../../shared/events/audit.ts";
import { delivery } from "../../../shared/events/queue.ts";
import { TRIGGERS } from "../../../shared/events/triggers.ts";
import { UnusableMessage } from "../../../shared/util/errors.ts";
import { damaged, forAll } from "./seeded.ts";

const audience = { cluster: "main", api: new MemoryCluster(), now: () => 0 };
const rarely = fc.nat(5).map((roll) => roll === 5);
// Some names are words of the path itself.
const names = fc.constantFrom("app", "namespaces", "status", "config-network", "a.b", "x".repeat(253));
const callsIn = (namespaces) =>
  fc.record({
    kind: fc.constantFrom(...TRIGGERS.map(({ kind }) => kind)),
    verb: fc.constantFrom(...WRITE_VERBS, "get"),
    namespace: namespaces,
    name: names,
    subresource: fc.constantFrom(undefined, undefined, "status", "scale", "log"),
    failed: rarely,
    dryRun: rarely,
  });
const calls = callsIn(fc.constantFrom("shop", "namespaces", "knative-serving"));

function target({ kind, verb, namespace, name, subresource }) {
  return { ...(!kind.clusterScoped && { namespace }), ...(verb !== "deletecollection" && { name, subresource }) };
}

function logEntry(call) {
  const { namespace, name, subresource } = target(call);
  const path = [
    groupOf(call.kind) || "core",
    "v1",
    namespace && "namespaces",
    namespace,
    call.kind.plural,
    name,
    subresource,
  ];
  return {
    labels: call.dryRun ? { "command.gke.io/dryRun": "All" } : {},
    protoPayload: {
      methodName: `io.k8s.v1.${call.kind.plural}.${call.verb}`,
      resourceName: path.filter(Boolean).join("/"),
      status: { code: call.failed ? 7 : 0 },
    },
  };
}

function eventList(call) {
  const event = {
    stage: "ResponseComplete",
    verb: call.verb,
    requestURI: call.dryRun ? "/any?dryRun=All" : "/any",
    objectRef: { apiGroup: groupOf(call.kind), resource: call.kind.plural, ...target(call) },
    responseStatus: { code: call.failed ? 403 : 200 },
  };
  return { items: [event] };
}

async function throughWebhook(body) {
  const queue = new Reply();
  const { status } = await auditHandler(audience, queue)("/", body);
  return { status, deliveries: queue.deliveries };
}

const untraced = (deliveries) => deliveries.map((each) => ({ ...each, message: { ...each.message, trace: "" } }));
const unfit = (deliveries) => deliveries.filter((each) => !delivery.safeParse(each).success);
const odd = callsIn(fc.oneof(fc.string(), fc.constantFrom("..", "a/b", "x".repeat(64))));

test("both kinds of audit log give the same messages for a call, and none if it changed nothing", () =>
  forAll(calls, async (call) => {
    const fromLog = await audit.deliveriesFor(audience, logEntry(call));
    expect(untraced((await throughWebhook(eventList(call))).deliveries)).toEqual(untraced(fromLog));
    expect(unfit(fromLog)).toEqual([]);
    if (call.failed || call.dryRun || call.verb === "get") expect(fromLog).toEqual([]);
  }));

test("any log entry is refused as unusable, or gives only messages that a function would take", () =>
  forAll(fc.oneof(damaged(calls.map(logEntry)), odd.map(logEntry)), (entry) =>
    audit.deliveriesFor(audience, entry).then(
      (deliveries) => expect(unfit(deliveries)).toEqual([]),
      (error) => expect(error).toBeInstanceOf(UnusableMessage),
    ),
  ));

test("any batch is a bad request, or gives only messages that a function would take", () =>
  forAll(fc.oneof(damaged(calls.map(eventList)), odd.map(eventList)), async (body) => {
    const { status, deliveries } = await throughWebhook(body);
    expect([200, 400]).toContain(status);
    expect(unfit(deliveries)).toEqual([]);
  }));
