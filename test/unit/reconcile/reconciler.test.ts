import { describe, expect, test } from "vitest";
import { QUEUED_FUNCTIONS } from "../../../functions/catalog.ts";
import { standalone } from "../../../shared/config/profile.ts";
import { encodeSnapshot, SNAPSHOT_NAME } from "../../../shared/config/snapshot.ts";
import { Pass } from "../../../shared/reconcile/pass.ts";
import { ApiError } from "../../../shared/util/errors.ts";
import {
  ago,
  configMap,
  configuration,
  externalHttpRoute,
  FRESH,
  INGRESS_CLASS,
  ingress,
  patched,
  placeholder,
  revision,
  route,
  service,
  withImage,
} from "../../support/objects.ts";
import { CONFLICT, DENIED, edit, OUTAGE, quietLog, TERMINATING, table } from "../../support/table.ts";

const SERVED = [configuration(), revision(), ingress(), placeholder()];
const FINALIZER = "routes.serving.knative.dev";
const STATUS = "status Service app";

/** An outage whose message differs each time that it is read. */
function flickering() {
  let port = 40_000;
  return Object.defineProperty(new ApiError(0, "Unreachable", ""), "message", { get: () => `reset on ${port++}` });
}

describe("the status", () =>
  table(QUEUED_FUNCTIONS.service, "Service app", {
    "a new generation is acknowledged even when nothing else changes": {
      objects: [service({ generation: 2 }), configuration(), route()],
      writes: [STATUS],
      status: { observedGeneration: 2 },
    },
    "a damaged status is repaired": {
      objects: [service({ status: { url: "http://wrong" }, conditions: { Ready: "False" } }), configuration(), route()],
      writes: [STATUS],
      conditions: { Ready: "True" },
      status: { url: "http://app.shop.example.com" },
    },
    "an old status is never pasted onto a newer object": {
      objects: [service(FRESH), configuration(), route()],
      before: { "status Service": (cluster) => edit(cluster, "Service app", { spec: withImage("hello:2") }) },
      writes: [`${STATUS} (failed)`],
      retry: "modified",
      after: { "Service app": { status: undefined } },
    },
    "a pass that lost a race reports nothing": {
      objects: [service(FRESH)],
      faults: { "create Configuration": CONFLICT },
      writes: ["create Configuration app (failed)"],
      retry: "modified",
    },
    "a passing error does not take Ready away": {
      objects: [service(), configuration(), route()],
      faults: { "get Route": OUTAGE },
      events: ["Warning InternalError"],
      conditions: { Ready: "True" },
      retry: "etcd",
    },
    "nor does it hide a failure": {
      objects: [service({ conditions: { Ready: "False NotOwned", RoutesReady: "False NotOwned" } }), configuration()],
      faults: { "get Route": OUTAGE },
      events: ["Warning InternalError"],
      conditions: { Ready: "False NotOwned" },
      retry: "etcd",
    },
    "half a pass cannot make a new generation Ready": {
      objects: [service({ generation: 2 }), configuration(), route()],
      faults: { "get Route": OUTAGE },
      writes: [STATUS],
      events: ["Warning InternalError"],
      conditions: { Ready: "Unknown NewObservedGenFailure" },
      retry: "etcd",
    },
    "nor blame it for the previous generation's failure": {
      objects: [
        service({
          generation: 2,
          conditions: { Ready: "False RevisionMissing", RoutesReady: "False RevisionMissing" },
        }),
      ],
      faults: { "get Configuration": OUTAGE },
      writes: [STATUS],
      events: ["Warning InternalError"],
      conditions: { Ready: "Unknown NewObservedGenFailure", RoutesReady: "Unknown" },
      retry: "etcd",
    },
    "an error whose numbers vary is written once, or each write would defeat the back-off": {
      objects: [service(FRESH)],
      faults: { "create Configuration": flickering() },
      writes: ["create Configuration app (failed)", STATUS],
      events: ["Warning CreationFailed"],
      retry: "reset on",
    },
    "an Event that cannot be recorded fails nothing": {
      objects: [service(FRESH)],
      faults: { "create Event": DENIED },
      writes: ["create Configuration app", "create Route app", STATUS],
    },
    "a terminating namespace ends the pass quietly": {
      objects: [service(FRESH)],
      faults: { create: TERMINATING },
      writes: ["create Configuration app (failed)"],
    },
  }));

const deleted = (...finalizers) => route({ deletionTimestamp: ago(1), finalizers });

describe("a finalizer", () =>
  table(QUEUED_FUNCTIONS.route, "Route app", {
    "is added beside others": {
      objects: [route({ finalizers: ["example.com/hold"] }), ...SERVED],
      writes: ["update Route app"],
      after: { "Route app": { metadata: { finalizers: ["example.com/hold", FINALIZER] } } },
    },
    "must be in place before anything is marked": {
      objects: [route({ ...FRESH, finalizers: null }), configuration({ annotations: null })],
      faults: { "update Route": OUTAGE },
      writes: ["update Route app (failed)", "status Route app"],
      events: ["Warning InternalError"],
      retry: "etcd",
    },
    "is removed without touching others": {
      objects: [deleted("example.com/hold", FINALIZER)],
      writes: ["update Route app"],
      after: { "Route app": { metadata: { finalizers: ["example.com/hold"] } } },
    },
    "is not added to an object that is being deleted": { objects: [deleted("example.com/hold"), ...SERVED] },
    "stays until its work is done": {
      objects: [deleted(FINALIZER), ...SERVED],
      faults: { "update Revision": OUTAGE },
      writes: ["update Configuration app", "update Revision app-00001 (failed)"],
      after: { "Route app": { metadata: { finalizers: [FINALIZER] } } },
      retry: "etcd",
    },
    "is removed from an invalid object too": {
      objects: [patched(deleted(FINALIZER), { spec: { traffic: [{ percent: 7 }] } })],
      writes: ["update Route app"],
      after: { "Route app": undefined },
    },
  }));

describe("a pass that cannot read the settings, and so might have to stand down,", () => {
  const unread = (...objects) => ({ objects, faults: { "get ConfigMap": OUTAGE }, retry: "etcd" });
  const reclassed = [ingress(1, { annotations: { [INGRESS_CLASS]: "other" } }), externalHttpRoute()];
  const standingDown = encodeSnapshot({ version: 1, maps: {}, problems: {}, standingDown: true });
  table(QUEUED_FUNCTIONS.service, "Service app", { "makes no child and no status": unread(service(FRESH)) });
  table(QUEUED_FUNCTIONS.route, "Route app", {
    "adds no finalizer": unread(route({ finalizers: null }), ...SERVED),
    "finalizes nothing": unread(deleted(FINALIZER), ...SERVED),
  });
  table(QUEUED_FUNCTIONS.ingress, "Ingress app", {
    "releases nothing": unread(...reclassed),
    "as one that does stand down": { objects: [...reclassed, configMap(SNAPSHOT_NAME, standingDown)] },
  });
});

test.for([Number.NaN, Number.NEGATIVE_INFINITY])("a timer for %d leaves the pass's other timers alone", (never) => {
  const pass = new Pass({ api: undefined, profile: standalone }, "test", () => 0, quietLog);
  for (const time of [never, 2000, never, 3000]) pass.wakeAt(time);
  expect(pass.timer).toBe(2000);
});
