import { describe, expect, onTestFinished, test, vi } from "vitest";
import { podFacts, revisionFacts } from "../../../infra/dataplane/activator/facts.ts";
import { checksOf } from "../../../infra/dataplane/activator/readiness.ts";
import { ENDLESS } from "../../../shared/api/helper.ts";
import { KEY, newDispatcher, pod, revision, send } from "./lanes.ts";

const TCP = { tcpSocket: { port: 8080 }, periodSeconds: 30 };
const EXEC = { exec: { command: ["true"] } };
const STARTED_AT = "2026-01-01T00:00:00Z";
const ports = [{ name: "user-port", containerPort: 8080 }];

/** The first container serves. */
const running = (containers, status = {}, spec = {}) => ({
  metadata: {},
  spec: { containers: containers.map((each, n) => ({ name: `c${n}`, ports: n ? [] : ports, ...each })), ...spec },
  status: {
    containerStatuses: containers.map((_, n) => ({
      name: `c${n}`,
      state: { running: { startedAt: STARTED_AT } },
      ...status,
    })),
  },
});

test("every container's probe is run, whatever its period", () => {
  const httpGet = { port: 9000, path: "ready", scheme: "HTTPS", httpHeaders: [{ name: "a", value: "b" }] };
  const grpc = { port: 9001, service: "db" };
  const probes = [TCP, { httpGet, timeoutSeconds: 3 }, { grpc, successThreshold: 2 }, undefined];
  expect(checksOf(running(probes.map((readinessProbe) => ({ readinessProbe }))))).toEqual([
    { port: 8080, timeoutMs: 1000 },
    { port: 9000, timeoutMs: 3000, http: { path: "/ready", headers: [["a", "b"]], tls: true } },
    { port: 9001, timeoutMs: 1000, grpc: { service: "db" }, times: 2 },
  ]);
});

test.for([
  ["no probe", running([{}]), [8080]],
  ["a probe of another port", running([{ readinessProbe: { tcpSocket: { port: 9000 } } }]), [8080, 9000]],
  ["a named port", running([{ readinessProbe: { tcpSocket: { port: "user-port" } } }]), [8080]],
  ["a startup probe", running([{ readinessProbe: TCP, startupProbe: { tcpSocket: { port: 1 } } }]), [1, 8080]],
  ["a startup probe that has passed", running([{ startupProbe: EXEC }], { started: true }), [8080]],
  ["a startup probe that only prompts", running([{ startupProbe: { ...EXEC, failureThreshold: ENDLESS } }]), [8080]],
  ["a command that has passed", running([{ readinessProbe: EXEC }], { ready: true }), [8080]],
])("a pod with %s has its ports checked", ([, pod, expected]) =>
  expect(checksOf(pod).map(({ port }) => port)).toEqual(expected),
);

test("an initial delay counts from the latest moment at which the container can have started", () => {
  const [check] = checksOf(running([{ readinessProbe: { ...TCP, initialDelaySeconds: 3 } }]));
  expect(check.notBefore).toBe(Date.parse(STARTED_AT) + 4000);
});

test.for([
  ["a command", running([{ readinessProbe: TCP }, { readinessProbe: EXEC }])],
  ["a startup command", running([{ readinessProbe: TCP, startupProbe: EXEC }])],
  ["another host", running([{ startupProbe: { httpGet: { port: 80, host: "elsewhere" } } }])],
  ["a readiness gate", running([{ readinessProbe: TCP }], {}, { readinessGates: [{ conditionType: "x" }] })],
  ["a container that has not started", { ...running([{ readinessProbe: TCP }]), status: {} }],
])("a pod with %s is left to the kubelet", ([, pod]) => expect(checksOf(pod)).toBeUndefined());

function laneOf(pods, probe?) {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const dispatcher = newDispatcher({ probe });
  const setPod = (facts) => dispatcher.setPod(KEY, facts.uid, facts);
  dispatcher.setRevision(KEY, revision());
  pods.forEach(setPod);
  return { setPod, request: () => send(dispatcher) };
}

describe("a starting pod", () => {
  const starting = (check = {}) => pod("p", { ready: false, checks: [{ port: 8080, ...check }] });

  test("stays usable until the kubelet agrees, and is then no longer probed", async () => {
    const probe = vi.fn(async () => true);
    const { request, setPod } = laneOf([starting()], probe);
    request();
    for (let step = 0; step < 60; step++) {
      await vi.advanceTimersByTimeAsync(500);
      expect(request().at).toBe("p");
    }
    setPod(pod("p"));
    probe.mockClear();
    await vi.advanceTimersByTimeAsync(10_000);
    expect(probe).not.toHaveBeenCalled();
  });

  test("must pass its successThreshold in a row", async () => {
    let calls = 0;
    let flapping = true;
    const waiting = laneOf([starting({ times: 3 })], async () => !flapping || ++calls % 3 > 0).request();
    await vi.advanceTimersByTimeAsync(3000);
    expect(waiting.at).toBeUndefined();
    flapping = false;
    await vi.advanceTimersByTimeAsync(1000);
    expect(waiting.at).toBe("p");
  });

  test("is not probed during its initial delay", async () => {
    const probe = vi.fn(async () => true);
    const { request, setPod } = laneOf([], probe);
    setPod(starting({ notBefore: Date.now() + 3000 }));
    const waiting = request();
    await vi.advanceTimersByTimeAsync(2999);
    expect(probe).not.toHaveBeenCalled();
    await vi.advanceTimersByTimeAsync(500);
    expect(waiting.at).toBe("p");
  });
});

test("a pod with no helper serves only until one with a helper is ready", () => {
  expect([running([{}]), running([{}, { name: "knap-helper" }])].map((each) => podFacts(each).outdated)).toEqual([
    true,
    false,
  ]);
  const { request, setPod } = laneOf([pod("old", { outdated: true }), pod("new", { ready: false })]);
  expect(request().at).toBe("old");
  setPod(pod("new"));
  expect([request().at, request().at, request().at]).toEqual(["new", "new", "new"]);
  setPod(pod("new", { deleted: true }));
  expect(request().at).toBe("old");
});

test("an answer must begin within the shorter of a Revision's two timeouts", () => {
  const timeoutsOf = (spec) => revisionFacts({ metadata: {}, spec }).timeouts;
  expect(timeoutsOf({})).toEqual({ totalMs: 300_000, responseMs: 300_000, idleMs: 0 });
  expect(timeoutsOf({ timeoutSeconds: 9, responseStartTimeoutSeconds: 2, idleTimeoutSeconds: 3 })).toEqual({
    totalMs: 9000,
    responseMs: 2000,
    idleMs: 3000,
  });
  expect(timeoutsOf({ timeoutSeconds: 9, responseStartTimeoutSeconds: 20 }).responseMs).toBe(9000);
});

test("an evicted pod counts as deleted, since its address may be another's", () => {
  expect(podFacts({ metadata: {}, status: { phase: "Failed", podIP: "10.0.0.1" } }).deleted).toBe(true);
});
