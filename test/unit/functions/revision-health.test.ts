import { describe } from "vitest";
import { QUEUED_FUNCTIONS } from "../../../functions/catalog.ts";
import {
  ago,
  autoscaler,
  CRASHED,
  DAY,
  DELETING,
  deployment,
  HOUR,
  patched,
  pod,
  pods,
  revision,
  STARTING,
  unrouted,
} from "../../support/objects.ts";
import { OUTAGE, table } from "../../support/table.ts";

const rows = (rows) => table(QUEUED_FUNCTIONS.revision, "Revision app-00001", rows);
const STATUS = "status Revision app-00001";
const AUTOSCALER = "PodAutoscaler app-00001";
const ABANDONED = "knap.dev/abandoned";

const UNINITIALIZED = {
  status: { actualScale: 0 },
  conditions: { Ready: "Unknown Queued", ScaleTargetInitialized: "Unknown" },
};
const UNREACHABLE = { spec: { reachability: "Unreachable" } };
const GIVEN_UP = { ...UNREACHABLE, annotations: { [ABANDONED]: "true" } };
/** The children of a Revision that has waited for its first pod for so many seconds. */
const waited = (seconds, ofDeployment = {}, ofAutoscaler = {}) => [
  deployment(patched({ ...pods(0, 1), creationTimestamp: ago(seconds) }, ofDeployment)),
  autoscaler(patched({ ...UNINITIALIZED, creationTimestamp: ago(seconds) }, ofAutoscaler)),
];
const podWith = (status, field = "containerStatuses") =>
  pod({ status: { [field]: [{ name: "user-container", ready: false, ...status }] } });
const waitingFor = (reason, message = "details") => podWith({ state: { waiting: { reason, message } } });
const crashing = podWith({
  state: { waiting: { reason: "CrashLoopBackOff" } },
  lastState: { terminated: { exitCode: 1, reason: "Error", message: "no database\n" } },
});
const unplaced = (reason) => pod({ conditions: { PodScheduled: `False ${reason}: no node fits` } });

/** What a starting Revision makes of a pod, 100 seconds in. */
const diagnosed = (found, conditions, more = {}) => ({
  objects: [revision(1, STARTING), ...waited(100), found],
  writes: [STATUS],
  timer: 500,
  conditions,
  ...more,
});

describe("becoming ready", () =>
  rows({
    "it waits for its pods": { objects: [revision(1, STARTING), ...waited(100)], timer: 500 },
    "ready pods are not enough until the autoscaler has its initial scale": {
      objects: [revision(1, STARTING), ...waited(100, pods(2, 5))],
      writes: [STATUS],
      timer: 500,
      conditions: { Ready: "Unknown Deploying", ContainerHealthy: "True" },
    },
    "it is Ready once the autoscaler has": {
      objects: [revision(1, STARTING), deployment(), autoscaler()],
      writes: [STATUS],
      events: ["Normal RevisionReady"],
      conditions: { Ready: "True", Active: "True" },
      status: { actualReplicas: 1, desiredReplicas: 1 },
    },
    "trouble with its address is passed on": {
      objects: [
        revision(1, STARTING),
        ...waited(900, pods(1, 1), { conditions: { SKSReady: "Unknown NotReady: taken" } }),
      ],
      writes: [STATUS],
      conditions: { Ready: "Unknown Deploying: taken" },
    },
    "but is no part of a failure, which would go on saying so after the pods had gone": {
      objects: [
        revision(1, STARTING),
        ...waited(100, {}, { conditions: { SKSReady: "Unknown NotReady: taken" } }),
        crashing,
      ],
      writes: [STATUS],
      timer: 500,
      status: { conditions: [{}, { reason: "ExitCode1" }, {}, { reason: "Deploying", message: undefined }] },
    },
    "nor of a missed deadline": {
      objects: [revision(1, STARTING), ...waited(900, {}, { conditions: { SKSReady: "Unknown NotReady: taken" } })],
      writes: [STATUS],
      status: {
        conditions: [{}, { reason: "Deploying", message: undefined }, {}, { reason: "ProgressDeadlineExceeded" }],
      },
    },
    "it stays Ready at zero, and is no longer Active": {
      objects: [
        revision(1, unrouted()),
        deployment(pods(0, 0)),
        autoscaler({
          ...UNREACHABLE,
          status: { actualScale: 0, desiredScale: -1 },
          conditions: { Ready: "False NoTraffic" },
        }),
      ],
      writes: [STATUS],
      conditions: { Ready: "True", Active: "False NoTraffic" },
      status: { actualReplicas: 0, desiredReplicas: undefined },
    },
    "it stays Ready while it wakes": { objects: [revision(), deployment(pods(0, 1)), autoscaler()] },
    "and while its only pod is made, has yet to pass its probe, or is replaced": {
      objects: [
        ...[revision(), deployment(pods(0, 2)), autoscaler()],
        patched(waitingFor("ContainerCreating"), { metadata: { creationTimestamp: ago(2) } }),
        patched(podWith({ state: { running: {} } }), { metadata: { name: "unprobed", creationTimestamp: ago(2) } }),
        patched(crashing, { metadata: { name: "replaced", ...DELETING } }),
      ],
      timer: 3,
    },
    "one crashing pod beside a ready one is no failure": {
      objects: [revision(), deployment(pods(1, 2)), autoscaler(), crashing],
    },
  }));

describe("the reason for a failure", () =>
  rows({
    "a crash shows at once, with its last words": diagnosed(crashing, {
      Ready: 'False ExitCode1: Container "user-container" exited with code 1: no database',
      ResourcesAvailable: "Unknown Deploying",
    }),
    "running out of memory is named": diagnosed(
      podWith({ state: { terminated: { exitCode: 137, reason: "OOMKilled" } } }),
      {
        Ready: 'False ExitCode137: Container "user-container" exited with code 137 (OOMKilled).',
      },
    ),
    "a crash of an init container counts": diagnosed(
      podWith({ state: { terminated: { exitCode: 2 } } }, "initContainerStatuses"),
      { Ready: "False ExitCode2" },
    ),
    "an init container that has finished does not": diagnosed(
      podWith({ state: { terminated: { exitCode: 0 } } }, "initContainerStatuses"),
      { Ready: "Unknown Deploying" },
      { writes: [] },
    ),
    "an image that cannot be had": diagnosed(waitingFor("ErrImageNeverPull"), {
      Ready: "False ErrImageNeverPull",
      ResourcesAvailable: "False ErrImageNeverPull",
    }),
    "a pod that fits nowhere": diagnosed(unplaced("Unschedulable"), { Ready: "False Unschedulable: no node fits" }),
    "which is only a wait where nodes are added on demand": diagnosed(
      unplaced("Unschedulable"),
      { Ready: "Unknown Deploying: no node fits" },
      { settings: { "config-deployment": { "pod-is-always-schedulable": "true" } } },
    ),
    "a gated pod is a wait": diagnosed(unplaced("SchedulingGated"), { Ready: "Unknown Deploying" }),
    "a missing Secret is a wait": diagnosed(waitingFor("CreateContainerConfigError", "no Secret"), {
      Ready: 'Unknown Deploying: Container "user-container" cannot start: no Secret',
    }),
    "an ordinary start is not worth a word": diagnosed(waitingFor("ContainerCreating"), {}, { writes: [] }),
    "a pod that is being deleted is not asked": diagnosed(
      patched(crashing, { metadata: DELETING }),
      {},
      { writes: [] },
    ),
    "of several failing pods, the first by name gives the account": {
      objects: [
        revision(1, STARTING),
        ...waited(100),
        patched(podWith({ state: { terminated: { exitCode: 2 } } }), { metadata: { name: "app-00001-b", uid: "b" } }),
        crashing,
      ],
      writes: [STATUS],
      timer: 500,
      conditions: { Ready: "False ExitCode1" },
    },
    "a quota that refuses pods": {
      objects: [revision(1, STARTING), ...waited(100, { conditions: { ReplicaFailure: "True FailedCreate: quota" } })],
      writes: [STATUS],
      timer: 500,
      conditions: { Ready: "False FailedCreate: quota" },
    },
    "the registry's answer is kept while the kubelet backs off": {
      objects: [
        revision(
          1,
          patched(STARTING, {
            conditions: { Ready: "False ErrImagePull: denied", ResourcesAvailable: "False ErrImagePull: denied" },
          }),
        ),
        ...waited(100, {}, UNREACHABLE),
        waitingFor("ImagePullBackOff"),
      ],
      timer: 500,
    },
    "a Revision that was Ready fails when its last pod crashes, and stays reachable": {
      objects: [revision(), deployment(pods(0, 1)), autoscaler(), crashing],
      writes: [STATUS],
      timer: HOUR,
      conditions: { Ready: "False ExitCode1" },
    },
    "the pods cannot be listed": {
      objects: [revision(1, STARTING), ...waited(100)],
      faults: { "list Pod": OUTAGE },
      writes: [STATUS],
      events: ["Warning InternalError"],
      retry: "etcd",
    },
  }));

describe("the progress deadline", () =>
  rows({
    "a probe that never passes fails the Revision, which is recorded before its pods go": {
      objects: [revision(1, STARTING), ...waited(600), podWith({ state: { running: {} } })],
      writes: [STATUS],
      timer: HOUR,
      conditions: { Ready: "False ProgressDeadlineExceeded: Only 0 of 1 pods became ready" },
    },
    "it counts from the last pod that became ready": {
      objects: [
        revision(1, STARTING),
        patched(waited(700, pods(2, 4))[0], {
          status: { conditions: [{ type: "Progressing", status: "True", lastUpdateTime: ago(100) }] },
        }),
        waited(700)[1],
      ],
      writes: [STATUS],
      timer: 500,
      conditions: { Ready: "Unknown Deploying" },
    },
    "a wait that outlasts it gives its own reason": {
      objects: [revision(1, STARTING), ...waited(600), waitingFor("CreateContainerConfigError")],
      writes: [STATUS],
      timer: HOUR,
      conditions: { Ready: "False CreateContainerConfigError" },
    },
    "before it, a failed Revision is unreachable but may still recover": {
      objects: [revision(1, CRASHED), ...waited(100), crashing],
      writes: [`update ${AUTOSCALER}`],
      timer: 500,
      after: { [AUTOSCALER]: { ...UNREACHABLE, metadata: { annotations: { [ABANDONED]: undefined } } } },
    },
    "after it, a failed Revision is abandoned": {
      objects: [revision(1, CRASHED), ...waited(600, {}, UNREACHABLE), crashing],
      writes: [`update ${AUTOSCALER}`, STATUS],
      timer: HOUR,
      conditions: { Ready: "False ExitCode1", ResourcesAvailable: "False ProgressDeadlineExceeded" },
      after: { [AUTOSCALER]: { metadata: { annotations: { [ABANDONED]: "true" } } } },
    },
    "a failed Revision that is superseded is abandoned at once": {
      objects: [revision(1, { ...CRASHED, ...unrouted() }), ...waited(100, {}, UNREACHABLE), crashing],
      writes: [`update ${AUTOSCALER}`],
      timer: 500,
      after: { [AUTOSCALER]: { metadata: { annotations: { [ABANDONED]: "true" } } } },
    },
    "the failure outlives the pods": { objects: [revision(1, CRASHED), ...waited(900, pods(0, 0), GIVEN_UP)] },
    "the failure outlives pods that went after the Deployment was read": {
      objects: [revision(1, { ...CRASHED, ...unrouted() }), ...waited(100, {}, GIVEN_UP)],
      timer: 500,
      conditions: { Ready: "False ExitCode1" },
    },
    "an old Revision whose autoscaler was deleted gets a new deadline": {
      objects: [
        revision(1, { ...STARTING, ...unrouted() }),
        ...waited(10, { creationTimestamp: ago(DAY) }, UNREACHABLE),
      ],
      timer: 590,
      conditions: { Ready: "Unknown Deploying" },
    },
  }));

describe("recovery", () =>
  rows({
    "a pod that comes up in time makes a failed Revision reachable again": {
      objects: [revision(1, CRASHED), ...waited(100, pods(1, 1), UNREACHABLE)],
      writes: [`update ${AUTOSCALER}`, STATUS],
      conditions: { Ready: "Unknown Deploying", ContainerHealthy: "True" },
      after: { [AUTOSCALER]: { spec: { reachability: "Reachable" } } },
    },
    "a new pod that has yet to crash is not a recovery": {
      objects: [revision(1, CRASHED), deployment(pods(0, 1)), autoscaler(), waitingFor("ContainerCreating")],
      writes: [STATUS],
      timer: HOUR,
      conditions: { Ready: "Unknown Deploying" },
    },
    "a ready pod is": {
      objects: [revision(1, CRASHED), deployment(), autoscaler()],
      writes: [STATUS],
      events: ["Normal RevisionReady"],
      conditions: { Ready: "True" },
    },
  }));
