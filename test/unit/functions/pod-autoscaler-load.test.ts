import { describe } from "vitest";
import { QUEUED_FUNCTIONS } from "../../../functions/catalog.ts";
import {
  activatorEndpoints,
  ago,
  autoscaler,
  DELETING,
  deployment,
  FOREIGN,
  FRESH,
  make,
  POD_LABELS,
  patched,
  pod,
  pods,
  scaling,
  serverlessService,
} from "../../support/objects.ts";
import { CONFLICT, edit, exactly, table } from "../../support/table.ts";

const rows = (rows) => table(QUEUED_FUNCTIONS["pod-autoscaler"], "PodAutoscaler app-00001", rows);
const STATUS = "status PodAutoscaler app-00001";
const DEPLOYMENT = "Deployment app-00001-deployment";
const SKS = "ServerlessService app-00001";
const HPA = "HorizontalPodAutoscaler app-00001";
const SCALE = `update ${DEPLOYMENT}`;

const uids = (names) => names.map((name) => `Pod-${name}`);
const wanting = (wanted, retiring = [], drained = []) => ({
  read: () => ({ wanted, retiring: uids(retiring), drained: uids(drained) }),
});
const NOT_READ = {
  read() {
    throw new Error("The meter was read.");
  },
};

const PROXIED = {
  spec: { mode: "Proxy" },
  conditions: { ActivatorEndpointsPopulated: "True ActivatorEndpointsPopulated" },
};
const NOT_IN_PATH = { conditions: { ActivatorEndpointsPopulated: "False ActivatorEndpointsPopulated" } };
const SERVED = { ...NOT_IN_PATH, spec: { mode: "Serve" } };

/** An activator in the path of a Revision whose status is up to date with its pods. */
const withPods = (ready, replicas, patch = {}, address = {}) => [
  activatorEndpoints(),
  autoscaler({ ...patch, status: patched({ actualScale: ready, desiredScale: replicas }, patch.status) }),
  serverlessService({
    ...patched(PROXIED, address),
    annotations: { ...patch.annotations, "autoscaling.knative.dev/metric": null },
  }),
  deployment(pods(ready, replicas)),
];
const scaledTo = (replicas) => ({ writes: [SCALE, STATUS], after: { [DEPLOYMENT]: { spec: { replicas } } } });
const inMode = (mode) => ({
  writes: [`update ${SKS}`, STATUS],
  after: { [SKS]: { spec: exactly({ ...serverlessService().spec, mode }) } },
});

const UNREACHABLE = { spec: { reachability: "Unreachable" } };
const active = (verdict, since) => ({ since, conditions: { Ready: verdict, Active: verdict } });
const idleFor = (since) => active("False NoTraffic: No request has come lately.", since);
const unroutedFor = (since) => ({ ...UNREACHABLE, ...active("False NoTraffic: No Route sends traffic here.", since) });
const FIXED = scaling({ "min-scale": 2, "max-scale": 2 });

const MARKS = ["knap.dev/retiring", "controller.kubernetes.io/pod-deletion-cost"];
const marks = (seconds) => ({ [MARKS[0]]: ago(seconds), [MARKS[1]]: "-2147483647" });
const running = (name, age, more = {}) =>
  pod({
    ...{ name, creationTimestamp: ago(age), spec: { terminationGracePeriodSeconds: 300 } },
    ...{ conditions: { Ready: "True" }, ...more },
  });
const retiring = (name, age, seconds) => running(name, age, { annotations: { kept: "yes", ...marks(seconds) } });
const UNREADY = { conditions: { Ready: "False" } };
const UNMARKED = { metadata: { annotations: exactly({ kept: "yes" }) } };

describe("the mode", () =>
  rows({
    "a converged Revision behind the activator is left alone": { objects: withPods(1, 1), meter: wanting(1) },
    "an activator is put in the path, whatever the burst capacity": {
      objects: withPods(1, 1, scaling({ "target-burst-capacity": 0 }), SERVED),
      meter: wanting(1),
      ...inMode("Proxy"),
    },
    "without an activator the meter is not read": {
      objects: withPods(1, 1).slice(1),
      meter: NOT_READ,
      ...inMode("Serve"),
    },
    "without a meter a routed Revision has a pod": {
      objects: withPods(0, 0, idleFor(99)),
      writes: [SCALE, `update ${SKS}`, STATUS],
      after: { [SKS]: { spec: { mode: "Serve" } }, [DEPLOYMENT]: { spec: { replicas: 1 } } },
    },
    "an idle Revision stays at zero while the activator restarts": {
      objects: [activatorEndpoints({ subsets: null }), ...withPods(0, 0, idleFor(99), NOT_IN_PATH).slice(1)],
      meter: wanting(0),
    },
    "a fixed scale has it in the path too, for its timeouts and headers": {
      objects: withPods(2, 2, FIXED, SERVED),
      meter: wanting(9),
      ...inMode("Proxy"),
    },
  }));

describe("following the load", () =>
  rows({
    "a request wakes a Revision before any other write, and with no pods listed": {
      objects: withPods(0, 0, idleFor(99), SERVED),
      meter: wanting(1),
      faults: { "list Pod": CONFLICT },
      writes: [SCALE, `update ${SKS}`, STATUS],
      conditions: { Active: "Unknown Queued", ScaleTargetInitialized: "True" },
    },
    "the meter is given the policy and the pods": {
      objects: withPods(2, 3, scaling({ "activation-scale": 4 })),
      meter: { read: (_, policy, { ready }) => wanting(policy.activationScale * ready).read() },
      ...scaledTo(8),
    },
    "the maximum holds": { objects: withPods(1, 1, scaling({ "max-scale": 4 })), meter: wanting(9), ...scaledTo(4) },
    "the minimum holds": { objects: withPods(2, 2, scaling({ "min-scale": 2 })), meter: wanting(0) },
    "even before a Route has had its say": {
      objects: withPods(2, 2, { ...scaling({ "min-scale": 2 }), spec: { reachability: null } }),
      meter: wanting(0),
    },
    "the initial scale holds until it is reached": {
      objects: withPods(1, 3, { ...FRESH, ...scaling({ "initial-scale": 3 }) }),
      meter: wanting(0),
      writes: [STATUS],
      status: { desiredScale: 3 },
    },
    "a routed Revision may start with no pod": {
      objects: withPods(0, 0, { ...FRESH, ...scaling({ "initial-scale": 0 }) }),
      settings: { "config-autoscaler": { "allow-zero-initial-scale": "true" } },
      meter: wanting(0),
      writes: [STATUS],
      conditions: { ScaleTargetInitialized: "True", Active: "False NoTraffic" },
    },
    "a pod stays where scaling to zero is off": {
      objects: withPods(1, 1),
      settings: { "config-autoscaler": { "enable-scale-to-zero": "false" } },
      meter: wanting(0),
    },
  }));

const lastPod = (patch, address) => ({
  objects: [...withPods(1, 1, patch, address), running("a", 900)],
  meter: wanting(0),
});
const RETIRES = { writes: ["update Pod a", STATUS], status: { desiredScale: 0 }, timer: 300 };
const RETAINED = scaling({ "scale-to-zero-pod-retention-period": "1m" });
const QUEUED = "Unknown Queued: Waiting for pods to become ready.";

describe("the last pod", () =>
  rows({
    "retires once the activator has been in the path for the grace period": {
      ...lastPod({}, { since: 30 }),
      ...RETIRES,
      conditions: { Ready: "False NoTraffic" },
    },
    "and not before": { ...lastPod(idleFor(99), { since: 20 }), timer: 10 },
    "stays while no activator is in the path": lastPod(idleFor(999), NOT_IN_PATH),
    "or the address speaks of an older generation": {
      ...lastPod(idleFor(999), { generation: 2 }),
      writes: [STATUS],
      status: { desiredScale: 1 },
    },
    "stays for the retention period": { ...lastPod({ ...idleFor(45), ...RETAINED }), timer: 15 },
    "or the cluster's": {
      ...lastPod(idleFor(45)),
      settings: { "config-autoscaler": { "scale-to-zero-pod-retention-period": "50s" } },
      timer: 5,
    },
    "but not in an unreachable Revision": { ...lastPod({ ...unroutedFor(1), ...RETAINED }), ...RETIRES },
    "which waits a grace period if no activator is in its path": {
      ...lastPod(unroutedFor(20), NOT_IN_PATH),
      timer: 10,
    },
    "and no longer": { ...lastPod(unroutedFor(30), NOT_IN_PATH), ...RETIRES },
    "goes when it has drained": {
      objects: [...withPods(1, 1, idleFor(5)), retiring("a", 900, 1)],
      meter: wanting(0, ["a"], ["a"]),
      ...scaledTo(0),
    },
    "of a superseded Revision that is not ready is kept for a waiting request": {
      objects: withPods(0, 1, { ...UNREACHABLE, ...active(QUEUED, 20) }),
      meter: wanting(1),
      timer: 10,
    },
    "but for a grace period only, and does not come back for it": {
      objects: withPods(0, 1, { ...UNREACHABLE, ...active(QUEUED, 30) }),
      meter: wanting(1),
      ...scaledTo(0),
      conditions: { Active: "False TimedOut" },
    },
    "of an abandoned Revision goes at once": {
      objects: [
        ...withPods(0, 1, { ...FRESH, ...UNREACHABLE }).toSpliced(1, 1),
        autoscaler({ ...FRESH, ...UNREACHABLE, annotations: { "knap.dev/abandoned": "true" } }),
        running("a", 900, UNREADY),
      ],
      meter: wanting(1),
      ...scaledTo(0),
    },
  }));

const TO_ONE = { status: { desiredScale: 1 } };

describe("draining", () =>
  rows({
    "the unready go first, then the marked, then the newest": {
      objects: [
        ...withPods(4, 5),
        ...[running("a", 90, UNREADY), retiring("b", 80, 5), running("c", 70), running("d", 10), running("e", 60)],
      ],
      meter: wanting(2, ["b"]),
      writes: ["update Pod a", "update Pod d", STATUS],
      after: { "Pod d": { metadata: { annotations: marks(0) } }, "Pod b": { metadata: { annotations: marks(5) } } },
      timer: 300,
    },
    "deleted and evicted pods are none of the replicas": {
      objects: [
        ...withPods(1, 2),
        ...[running("a", 90), running("b", 5, DELETING), running("c", 5, { ...UNREADY, status: { phase: "Failed" } })],
      ],
      meter: wanting(1),
      ...scaledTo(1),
    },
    "the replicas wait for the last victim": {
      objects: [...withPods(3, 3, TO_ONE), running("a", 90), retiring("b", 80, 5), retiring("c", 70, 100)],
      meter: wanting(1, ["b", "c"], ["b"]),
      timer: 200,
    },
    "and fall when each has drained or had its time, with the marks left on": {
      objects: [...withPods(3, 3, TO_ONE), running("a", 90), retiring("b", 80, 5), retiring("c", 70, 300)],
      meter: wanting(1, ["b", "c"], ["b"]),
      writes: [SCALE],
      after: { [DEPLOYMENT]: { spec: { replicas: 1 } }, "Pod b": { metadata: { annotations: marks(5) } } },
    },
    "a reading from before a mark does not vouch for it": {
      objects: [...withPods(2, 2, TO_ONE), running("a", 90), running("b", 80)],
      meter: wanting(1, ["b"], ["b"]),
      writes: ["update Pod b"],
      timer: 300,
    },
    "a mark that is no time is made again": {
      objects: [...withPods(2, 2, TO_ONE), running("a", 90, { annotations: { [MARKS[0]]: "soon" } }), running("b", 80)],
      meter: wanting(1, ["a"]),
      writes: ["update Pod a"],
      timer: 300,
    },
    "a request recalls the last pod": {
      objects: [...withPods(1, 1, idleFor(5)), retiring("a", 90, 1)],
      meter: wanting(1, ["a"], ["a"]),
      writes: ["update Pod a", STATUS],
      after: { "Pod a": UNMARKED },
      conditions: { Ready: "True" },
    },
    "only as many are recalled as are needed": {
      objects: [...withPods(3, 3), running("a", 90), retiring("b", 80, 5), retiring("c", 70, 5)],
      meter: wanting(2, ["b", "c"]),
      writes: ["update Pod b", STATUS],
      after: { "Pod b": UNMARKED },
      timer: 295,
    },
    "more replicas come before the recall": {
      objects: [...withPods(1, 1), retiring("a", 90, 1)],
      meter: wanting(3, ["a"]),
      writes: [SCALE, "update Pod a", STATUS],
    },
    "the surge of a rolling restart is not marked, nor does it stand in for a ready pod": {
      objects: [...withPods(1, 1), retiring("a", 90, 1), running("b", 5, UNREADY)],
      meter: wanting(1, ["a"]),
      writes: ["update Pod a"],
      after: { "Pod a": UNMARKED },
    },
    "a pass that is overtaken marks no pod": {
      ...lastPod(unroutedFor(30)),
      before: { "list Pod": (cluster) => edit(cluster, "PodAutoscaler app-00001", { metadata: FIXED }) },
      retry: "changed during the pass",
    },
  }));

const byHpa = (values = {}) => scaling({ class: "hpa.autoscaling.knative.dev", metric: "cpu", ...values });
const cpu = (averageUtilization) => ({
  type: "Resource",
  resource: { name: "cpu", target: { type: "Utilization", averageUtilization } },
});
const HPA_SPEC = {
  ...{ scaleTargetRef: autoscaler().spec.scaleTargetRef, minReplicas: 1, maxReplicas: 2_147_483_647 },
  metrics: [cpu(80)],
};
const hpa = (patch?) =>
  make(
    "HorizontalPodAutoscaler",
    { name: "app-00001", owner: "PodAutoscaler app-00001", labels: POD_LABELS, ...byHpa(), spec: HPA_SPEC },
    patch,
  );
const makes = (values, spec) => ({
  objects: withPods(2, 2, byHpa(values)),
  meter: wanting(0),
  writes: [`create ${HPA}`],
  after: { [HPA]: { spec: exactly({ ...HPA_SPEC, ...spec }) } },
});
const average = (averageValue) => ({ type: "AverageValue", averageValue });
const [FOUR_PODS, DOUBLE] = [
  { type: "Pods", value: 4, periodSeconds: 15 },
  { type: "Percent", value: 100, periodSeconds: 15 },
];
const steady = (...policies) => ({ stabilizationWindowSeconds: 90, selectPolicy: "Max", policies });
const ANOTHER_CLASS = autoscaler(scaling({ class: "keda" }));

describe("the HPA class", () =>
  rows({
    "scales on CPU within the bounds": makes(
      { target: 59.5, "min-scale": 2, "max-scale": 4 },
      { minReplicas: 2, maxReplicas: 4, metrics: [cpu(60)] },
    ),
    "or on memory": makes(
      { metric: "memory", target: 1024 },
      { metrics: [{ type: "Resource", resource: { name: "memory", target: average("1Gi") } }] },
    ),
    "or on a metric of the pods": makes(
      { metric: "jobs", target: 2000 },
      { metrics: [{ type: "Pods", pods: { metric: { name: "jobs" }, target: average("2k") } }] },
    ),
    "with a window": makes(
      { window: "90s" },
      { behavior: { scaleUp: steady(FOUR_PODS, DOUBLE), scaleDown: steady(DOUBLE) } },
    ),
    "leaves the replicas to the HPA, behind the activator": {
      objects: [...withPods(5, 5, byHpa()), hpa()],
      meter: wanting(0),
    },
    "but raises them from zero": {
      objects: [...withPods(0, 0, byHpa(), SERVED), hpa()],
      ...scaledTo(1),
    },
    "and holds the initial scale": {
      objects: [...withPods(1, 1, { ...FRESH, ...byHpa({ "initial-scale": 3 }) }, SERVED)],
      writes: [SCALE, `create ${HPA}`, STATUS],
      status: { desiredScale: 3 },
    },
    "an unreachable Revision loses its HPA before its pods": {
      objects: [...withPods(1, 1, { ...byHpa(), ...unroutedFor(30) }, SERVED), hpa()],
      writes: [`delete ${HPA}`, SCALE, STATUS],
      status: { desiredScale: 0 },
    },
    "the HPA goes with the class": {
      objects: [...withPods(1, 1), hpa()],
      meter: wanting(1),
      writes: [`delete ${HPA}`],
    },
    "also when the new class is another controller's": {
      objects: [
        ANOTHER_CLASS,
        hpa({ annotations: { "knap.dev/applied": '{"wanted":"0","labels":[],"annotations":[]}' } }),
      ],
      writes: [`delete ${HPA}`],
    },
    "whose own HPA stays": { objects: [ANOTHER_CLASS, hpa()] },
    "a foreign HPA is left alone": {
      objects: [...withPods(1, 1, byHpa(), SERVED), hpa(FOREIGN)],
      writes: [STATUS],
      events: ["Warning InternalError"],
      conditions: { Ready: "False NotOwned" },
    },
  }));
