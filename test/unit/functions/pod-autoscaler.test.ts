import { describe } from "vitest";
import { QUEUED_FUNCTIONS } from "../../../functions/catalog.ts";
import {
  autoscaler,
  deployment,
  FOREIGN,
  FRESH,
  POD_LABELS,
  pods,
  scaling,
  serverlessService,
} from "../../support/objects.ts";
import { edit, exactly, OUTAGE, table } from "../../support/table.ts";

const rows = (rows) => table(QUEUED_FUNCTIONS["pod-autoscaler"], "PodAutoscaler app-00001", rows);
const STATUS = "status PodAutoscaler app-00001";
const DEPLOYMENT = "Deployment app-00001-deployment";
const SKS = "ServerlessService app-00001";

/** An autoscaler, its ServerlessService, and a Deployment with so many pods. */
const withPods = (ready, wanted, patch = {}, address = {}) => [
  autoscaler(patch),
  serverlessService({ annotations: patch.annotations, ...address }),
  deployment(pods(ready, wanted)),
];
const scaledTo = (replicas) => ({
  writes: [`update ${DEPLOYMENT}`, STATUS],
  status: { desiredScale: replicas },
  after: { [DEPLOYMENT]: { spec: { replicas } } },
});
const NO_BACKENDS = { conditions: { Ready: "Unknown NoHealthyBackends" } };
const UNREACHABLE = { spec: { reachability: "Unreachable" } };
const idleFor = (since) => ({
  ...UNREACHABLE,
  since,
  conditions: {
    Ready: "False NoTraffic: No Route sends traffic here.",
    Active: "False NoTraffic: No Route sends traffic here.",
  },
});

describe("starting", () =>
  rows({
    "a converged autoscaler is left alone": { objects: withPods(1, 1) },
    "another class is another controller's": { objects: [autoscaler({ ...FRESH, ...scaling({ class: "keda" }) })] },
    "a new autoscaler gets a ServerlessService": {
      objects: [autoscaler(FRESH), deployment(pods(0, 1))],
      writes: [`create ${SKS}`, STATUS],
      conditions: { Ready: "Unknown Queued", SKSReady: "Unknown NotReady", ScaleTargetInitialized: "Unknown" },
      status: { actualScale: 0, desiredScale: 1, serviceName: "", metricsServiceName: "" },
      after: { [SKS]: { metadata: { labels: exactly(POD_LABELS) }, spec: exactly(serverlessService().spec) } },
    },
    "it is Ready with a pod and an address": {
      objects: withPods(1, 1, FRESH),
      writes: [STATUS],
      conditions: { Ready: "True" },
      status: { actualScale: 1, desiredScale: 1, serviceName: "app-00001", metricsServiceName: "app-00001-private" },
    },
    "a pod without an address is not a start": {
      objects: withPods(1, 1, FRESH, NO_BACKENDS),
      writes: [STATUS],
      conditions: { Ready: "Unknown NotReady", Active: "True", ScaleTargetInitialized: "Unknown" },
    },
    "an address that is Ready for an older generation does not count": {
      objects: withPods(1, 1, FRESH, { generation: 2 }),
      writes: [STATUS],
      conditions: { SKSReady: "Unknown NotReady", ScaleTargetInitialized: "Unknown" },
    },
    "part of the initial scale is not a start": {
      objects: withPods(2, 5, { ...FRESH, ...scaling({ "initial-scale": 5 }) }),
      writes: [STATUS],
      conditions: { Ready: "Unknown Queued", ScaleTargetInitialized: "Unknown" },
      status: { actualScale: 2, desiredScale: 5 },
    },
    "a minimum above the initial scale must be reached too": {
      objects: withPods(1, 1, { ...FRESH, ...scaling({ "min-scale": 3 }) }),
      ...scaledTo(3),
      conditions: { ScaleTargetInitialized: "Unknown" },
    },
    "reaching the initial scale is recorded before any pod goes": {
      objects: withPods(3, 3, { ...FRESH, ...scaling({ "initial-scale": 3 }) }),
      writes: [STATUS],
      conditions: { Ready: "True" },
    },
    "after that the initial scale no longer holds": {
      objects: withPods(3, 3, scaling({ "initial-scale": 3 })),
      ...scaledTo(1),
    },
    "an unreachable Revision still starts, to prove that it can": {
      objects: withPods(0, 0, { ...FRESH, ...UNREACHABLE, ...scaling({ "min-scale": 3 }) }, NO_BACKENDS),
      ...scaledTo(1),
    },
    "an initial scale of zero starts with no pod where that is allowed": {
      objects: withPods(0, 0, { ...FRESH, ...UNREACHABLE, ...scaling({ "initial-scale": 0 }) }, NO_BACKENDS),
      settings: { "config-autoscaler": { "allow-zero-initial-scale": "true" } },
      writes: [STATUS],
      conditions: { ScaleTargetInitialized: "True", Active: "False NoTraffic" },
    },
    "and is ignored where it is not": {
      objects: withPods(0, 0, { ...FRESH, ...UNREACHABLE, ...scaling({ "initial-scale": 0 }) }, NO_BACKENDS),
      ...scaledTo(1),
    },
  }));

describe("bounds", () =>
  rows({
    "the minimum holds": { objects: withPods(1, 1, scaling({ "min-scale": 3 })), ...scaledTo(3) },
    "in its older spelling too": { objects: withPods(1, 1, scaling({ minScale: 2 })), ...scaledTo(2) },
    "the cluster's minimum holds": {
      objects: withPods(1, 1),
      settings: { "config-autoscaler": { "min-scale": "2" } },
      ...scaledTo(2),
    },
    "the maximum caps the minimum": {
      objects: withPods(1, 1, scaling({ "min-scale": 5, "max-scale": 2 })),
      ...scaledTo(2),
    },
    "the maximum caps the initial scale": {
      objects: withPods(0, 5, { ...FRESH, ...scaling({ "initial-scale": 5, "max-scale": 2 }) }),
      ...scaledTo(2),
    },
    "a bound that is no number is ignored": { objects: withPods(1, 1, scaling({ "min-scale": "many" })) },
    "a routed Revision keeps a pod, whoever took it away": {
      objects: withPods(0, 0, scaling({ "min-scale": 0 }), NO_BACKENDS),
      ...scaledTo(1),
      conditions: { Active: "Unknown Queued", ScaleTargetInitialized: "True" },
    },
  }));

describe("going to zero", () =>
  rows({
    "an unrouted Revision drops its minimum, and keeps one pod for the grace period": {
      objects: withPods(3, 3, { ...UNREACHABLE, ...scaling({ "min-scale": 3 }) }),
      ...scaledTo(1),
      timer: 30,
      conditions: { Ready: "False NoTraffic" },
    },
    "the period runs from the stored transition": { objects: withPods(1, 1, idleFor(20)), timer: 10 },
    "at its end the last pod goes": { objects: withPods(1, 1, idleFor(30)), ...scaledTo(0) },
    "a Revision that no Route ever named goes the same way": {
      objects: withPods(1, 1, { ...idleFor(30), spec: { reachability: null } }),
      ...scaledTo(0),
    },
    "a longer period brings no pod back": {
      objects: withPods(0, 0, { ...idleFor(40), status: { actualScale: 0, desiredScale: 0 } }),
      settings: { "config-autoscaler": { "scale-to-zero-grace-period": "5m" } },
    },
    "an abandoned Revision has not started, although some of its pods are ready": {
      objects: [
        autoscaler({ ...FRESH, ...UNREACHABLE, annotations: { "knap.dev/abandoned": "true" } }),
        serverlessService(),
        deployment(pods(1, 4)),
      ],
      ...scaledTo(0),
      conditions: { ScaleTargetInitialized: "Unknown" },
    },
    "an abandoned Revision goes at once": {
      objects: [
        autoscaler({ ...FRESH, ...UNREACHABLE, annotations: { "knap.dev/abandoned": "true" } }),
        serverlessService(NO_BACKENDS),
        deployment(pods(0, 1)),
      ],
      ...scaledTo(0),
      conditions: { Ready: "False TimedOut" },
    },
    "a pass that is overtaken by a rollback takes no pod away": {
      objects: withPods(1, 1, idleFor(30)),
      before: {
        "get Deployment": (cluster) =>
          edit(cluster, "PodAutoscaler app-00001", { spec: { reachability: "Reachable" } }),
      },
      retry: "changed during the pass",
    },
  }));

describe("trouble", () =>
  rows({
    "a missing Deployment is waited for": {
      objects: [autoscaler(FRESH)],
      writes: [STATUS],
      conditions: { Ready: "Unknown Queued" },
    },
    "a foreign Deployment is never scaled": {
      objects: [autoscaler(FRESH), deployment({ ...FOREIGN, ...pods(9, 9) })],
      writes: [STATUS],
    },
    "a foreign ServerlessService is left alone": {
      objects: withPods(1, 1, FRESH, FOREIGN),
      writes: [STATUS],
      events: ["Warning InternalError"],
      conditions: { Ready: "False NotOwned" },
    },
    "a failure to scale is tried again": {
      objects: withPods(1, 1, scaling({ "min-scale": 2 })),
      faults: { "update Deployment": OUTAGE },
      writes: [`update ${DEPLOYMENT} (failed)`, STATUS],
      events: ["Warning InternalError"],
      retry: "etcd",
    },
  }));
