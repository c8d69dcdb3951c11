// `knap explain` on Services that are each broken in another way, all at once, as a user who may only read.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { auditedCalls, isWrite } from "../support/audit-log.ts";
import { CLI } from "../support/cli.ts";
import { type Ending, WatchedProcess } from "../support/node-process.ts";
import type { NodeCluster } from "./node-cluster.ts";

const [NAMESPACE, UNWELCOME] = ["broken", "unwelcome"];
const READER = `system:serviceaccount:${NAMESPACE}:reader`;
/** With a digest, so that only the node asks for it, at a closed port in its own network namespace. */
const UNSERVED_IMAGE = `127.0.0.1:9/absent@sha256:${"0".repeat(64)}`;

const service = (name, container = {}, { volumes, traffic, namespace = NAMESPACE } = {}) => ({
  apiVersion: "serving.knative.dev/v1",
  kind: "Service",
  metadata: { name, namespace },
  spec: { template: { spec: { containers: [{ image: "dev.local/hello:1", ...container }], volumes } }, traffic },
});
const script = (text) => ({ command: ["/busybox", "sh", "-c", text] });
const list = (...items) => ({ apiVersion: "v1", kind: "List", items });

const CASES = [
  [service("no-image", { image: UNSERVED_IMAGE }), "ImageUnavailable", "Pod", /Failed to pull.*absent/],
  [service("crash", script("echo no database; exit 3")), "Crash", "Pod", /exits with code 3/, "no database"],
  [service("quits", script("echo all done")), "Crash", "Pod", /exits with code 0/, "all done"],
  [service("probe", { readinessProbe: { httpGet: { path: "/absent" } } }), "ProbeFailing", "Pod", /404/],
  [service("no-secret", { envFrom: [{ secretRef: { name: "db" } }] }), "SecretMissing", "Pod", /Secret "db"/],
  [service("no-env", { envFrom: [{ configMapRef: { name: "env" } }] }), "ConfigMapMissing", "Pod", /ConfigMap "env"/],
  [
    service(
      "no-volume",
      { volumeMounts: [{ name: "v", mountPath: "/v", readOnly: true }] },
      { volumes: [{ name: "v", configMap: { name: "files" } }] },
    ),
    ...["ConfigMapMissing", "Pod", /ConfigMap "files"/],
  ],
  [service("too-big", { resources: { requests: { cpu: "10000" } } }), "Unschedulable", "Pod", /Insufficient cpu/],
  [
    service("no-target", {}, { traffic: [{ revisionName: "no-target-00007", percent: 100 }] }),
    ...["TrafficTargetMissing", "Route", /"no-target-00007", which does not exist/],
  ],
  [service("taken"), "NameTaken", "Service", /Kubernetes Service of that name exists and has no owner/],
  [service("refused", {}, { namespace: UNWELCOME }), "GatewayRefused", "HTTPRoute", /gateway\/public refuses/],
];

export function explainOn(running: () => NodeCluster): void {
  const kubectl = (command, input?) => running().kubectl(command, input);
  const kubeconfig = () => join(running().directory, "reader.kubeconfig");
  const explain = (...args) =>
    new WatchedProcess(running().spawn([process.execPath, CLI, "explain", "--kubeconfig", kubeconfig(), ...args]))
      .ended;
  const admitRoutes = (value) =>
    kubectl(
      `-n gateway patch gateway public --type json -p ${JSON.stringify([{ op: "replace", path: "/spec/listeners/0/allowedRoutes/namespaces", value }])}`,
    );
  let watches: Promise<Ending[]>;

  beforeAll(async () => {
    const rbac = { apiVersion: "rbac.authorization.k8s.io/v1", metadata: { name: "reader" } };
    const metadata = (name) => ({ name, namespace: NAMESPACE });
    await kubectl(
      "apply -f -",
      list(
        ...[NAMESPACE, UNWELCOME].map((name) => ({ apiVersion: "v1", kind: "Namespace", metadata: { name } })),
        { apiVersion: "v1", kind: "ServiceAccount", metadata: metadata("reader") },
        { ...rbac, kind: "ClusterRole", rules: [{ apiGroups: ["*"], resources: ["*"], verbs: ["get", "list"] }] },
        {
          ...rbac,
          kind: "ClusterRoleBinding",
          roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "reader" },
          subjects: [{ kind: "ServiceAccount", ...metadata("reader") }],
        },
        { apiVersion: "v1", kind: "Service", metadata: metadata("taken"), spec: { ports: [{ port: 80 }] } },
      ),
    );
    const config = JSON.parse(await kubectl("config view --raw -o json"));
    config.users[0].user = { token: (await kubectl(`-n ${NAMESPACE} create token reader`)).trim() };
    writeFileSync(kubeconfig(), JSON.stringify(config));
    const others = { key: "kubernetes.io/metadata.name", operator: "NotIn", values: [UNWELCOME] };
    await admitRoutes({ from: "Selector", selector: { matchExpressions: [others] } });

    await kubectl("apply -f -", list(service("good"), ...CASES.map(([manifest]) => manifest)));
    watches = Promise.all(["good", "crash"].map((name) => explain(name, "-n", NAMESPACE, "--watch")));
  });
  afterAll(() => admitRoutes({ from: "All" }));

  test("names the true cause of each failure", async () => {
    await vi.waitFor(
      async () => {
        const { code, stdout, stderr } = await explain("-A", "-o", "json");
        expect([code, stderr]).toEqual([1, ""]);
        const { items } = JSON.parse(stdout);
        const findings = Object.fromEntries(items.map(({ name, finding }) => [name, finding]));
        const wanted = CASES.map(([{ metadata }, problem, kind, cause, lastWords]) => [
          metadata.name,
          { problem, blocker: { kind }, cause: expect.stringMatching(cause), ...(lastWords && { lastWords }) },
        ]);
        expect(findings, JSON.stringify(findings)).toMatchObject(Object.fromEntries(wanted));
      },
      { timeout: 90_000, interval: 2000 },
    );
  });

  test("--watch ends with 0 for a deploy that works, and with 1 and the cause for one that does not", async () => {
    const [good, crash] = await watches;
    expect(good).toMatchObject({ code: 0, stdout: expect.stringMatching(/^Service good +Ready/) });
    expect(good.stderr).toMatch(/broken\/good: Ready\n$/);
    expect(crash).toMatchObject({ code: 1, stdout: expect.stringMatching(/code 3.\nLast words: no database\n/) });
  });

  test("has written nothing", async () => {
    const api = { get: (_kind, _namespace, marker) => kubectl(`get configmap ${marker} --ignore-not-found`) };
    const calls = await auditedCalls(api, join(running().directory, "audit.log"));
    const own = calls.filter(({ user }) => user.username === READER);
    expect(own.some(({ requestURI }) => requestURI.includes("/log?"))).toBe(true);
    expect(own.filter(isWrite)).toEqual([]);
  });
}
