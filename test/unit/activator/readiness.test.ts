import http from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { podFacts, revisionFacts } from "../../../infra/activator/facts.ts";
import { checksOf, passes } from "../../../infra/activator/readiness.ts";
import { listen } from "../../../infra/http/json-server.ts";

const TCP = { tcpSocket: { port: 8080 }, periodSeconds: 1 };
const running = (containers, spec = {}) => ({
  metadata: {},
  spec: { containers, ...spec },
  status: { containerStatuses: containers.map(() => ({ state: { running: {} } })) },
});

test("every container's probe is run", () => {
  const httpGet = { port: 9000, path: "ready", httpHeaders: [{ name: "a", value: "b" }] };
  expect(checksOf(running([{ readinessProbe: TCP }, { readinessProbe: { httpGet } }, {}]))).toEqual([
    { port: 8080 },
    { port: 9000, http: { path: "/ready", headers: { "user-agent": "kube-probe/knap", a: "b" } } },
  ]);
});

test.for([
  ["a command", running([{ readinessProbe: TCP }, { readinessProbe: { exec: { command: ["true"] } } }])],
  ["a startup probe", running([{ readinessProbe: TCP, startupProbe: TCP }])],
  ["a delay", running([{ readinessProbe: { ...TCP, initialDelaySeconds: 3 } }])],
  ["a period", running([{ readinessProbe: { ...TCP, periodSeconds: 5 } }])],
  ["another host", running([{ readinessProbe: { httpGet: { port: 80, host: "elsewhere" } } }])],
  ["a readiness gate", running([{ readinessProbe: TCP }], { readinessGates: [{ conditionType: "x" }] })],
  ["a container that has not started", { ...running([{ readinessProbe: TCP }]), status: {} }],
])("a pod with %s is left to the kubelet", ([, pod]) => expect(checksOf(pod)).toBeUndefined());

test("a check passes on a connection, or on a 2xx", async () => {
  const server = http.createServer(({ url }, response) => response.writeHead(Number(url.slice(1))).end());
  const address = { host: "127.0.0.1", port: await listen(server, 0, "127.0.0.1") };
  onTestFinished(() => void server.close());
  const get = (path) => passes({ http: { path, headers: {} } }, address);
  expect(await Promise.all([passes({}, address), ...["/204", "/302", "/503", "/a b"].map(get)])).toEqual([
    true,
    true,
    false,
    false,
    false,
  ]);
  server.close().closeAllConnections();
  expect(await passes({}, address)).toBe(false);
});

test("an answer must begin within the shorter of a Revision's two timeouts", () => {
  const timeoutsOf = (spec) => revisionFacts({ metadata: {}, spec }).timeouts;
  expect(timeoutsOf({})).toEqual({ responseMs: 300_000, idleMs: 0 });
  expect(timeoutsOf({ timeoutSeconds: 9, responseStartTimeoutSeconds: 2, idleTimeoutSeconds: 3 })).toEqual({
    responseMs: 2000,
    idleMs: 3000,
  });
  expect(timeoutsOf({ timeoutSeconds: 9, responseStartTimeoutSeconds: 20 }).responseMs).toBe(9000);
});

test("an evicted pod counts as deleted, since its address may be another's", () => {
  expect(podFacts({ metadata: {}, status: { phase: "Failed", podIP: "10.0.0.1" } }).deleted).toBe(true);
});
