import { expect, test } from "vitest";
import { accepted, IMAGE, manifest, service, submit, withContainer } from "../../support/reviews.ts";

const DEFAULTED = {
  containers: [
    {
      name: "user-container",
      image: IMAGE,
      readinessProbe: { successThreshold: 1, tcpSocket: { port: 0 } },
      resources: {},
    },
  ],
  containerConcurrency: 0,
  enableServiceLinks: false,
  timeoutSeconds: 300,
};

const podOf = async (object, config) => (await accepted(object, { config })).spec.template.spec;
const containerOf = async (object, config) => (await podOf(object, config)).containers[0];

test("a Service with only an image gets a name, a probe, limits and all the traffic", async () => {
  expect((await accepted(service())).spec).toEqual({
    template: { metadata: {}, spec: DEFAULTED },
    traffic: [{ latestRevision: true, percent: 100 }],
  });
});

test("a template is stored exactly as Knative would, so that a hand-back makes no Revision", async () => {
  const metadata = { creationTimestamp: null, name: "", labels: {} };
  const spec = { imagePullSecrets: [], containers: [{ image: IMAGE, args: [], ports: [{ name: "h2c" }] }] };
  const ports = [{ name: "h2c", containerPort: 0, protocol: "TCP" }];
  expect((await accepted(manifest("Service", { template: { metadata, spec } }))).spec.template).toStrictEqual({
    metadata: {},
    spec: { ...DEFAULTED, containers: [{ ...DEFAULTED.containers[0], ports }] },
  });
});

test("a Configuration and a Revision get the same defaults", async () => {
  const spec = { containers: [{ image: IMAGE }] };
  expect((await accepted(manifest("Configuration", { template: { spec } }))).spec).toEqual({
    template: { metadata: {}, spec: DEFAULTED },
  });
  expect((await accepted(manifest("Revision", spec))).spec).toEqual(DEFAULTED);
});

test("a target follows the latest Revision unless it names one, and has no share unless given one", async () => {
  const traffic = [
    { configurationName: "app", percent: 100 },
    { revisionName: "app-1", tag: "old" },
  ];
  expect((await accepted(manifest("Route", { traffic }))).spec.traffic).toEqual([
    { configurationName: "app", percent: 100, latestRevision: true },
    { revisionName: "app-1", tag: "old", percent: 0, latestRevision: false },
  ]);
});

test("an empty traffic list in a Service means all to the latest Revision", async () => {
  expect((await accepted(service({}, { traffic: [] }))).spec.traffic).toEqual([{ latestRevision: true, percent: 100 }]);
});

test("what the user set stays, zero and false included, but a timeout of 0 means the default", async () => {
  const config = { "config-defaults": { "container-concurrency": "7", "enable-service-links": "true" } };
  const given = { containerConcurrency: 0, enableServiceLinks: false, timeoutSeconds: 0 };
  expect(await podOf(service(given), config)).toEqual(DEFAULTED);
});

test("config-defaults supplies names, timeouts and resources", async () => {
  const data = {
    "container-name-template": "{{.Name}}-main",
    "revision-timeout-seconds": "60",
    "revision-response-start-timeout-seconds": "10",
    "revision-idle-timeout-seconds": "60",
    "revision-cpu-request": "0.25",
    "revision-memory-limit": "1Gi",
    "enable-service-links": "default",
  };
  const pod = await podOf(withContainer({ resources: { limits: { memory: "2048Mi" } } }), { "config-defaults": data });
  expect(pod).toEqual({
    containers: [
      {
        ...DEFAULTED.containers[0],
        name: "app-main",
        resources: { requests: { cpu: "250m" }, limits: { memory: "2Gi" } },
      },
    ],
    containerConcurrency: 0,
    timeoutSeconds: 60,
    responseStartTimeoutSeconds: 10,
  });
});

test("several containers are numbered around the names in use, and only the serving one gets a probe", async () => {
  const containers = [
    { image: IMAGE },
    { image: IMAGE, name: "user-container-1" },
    { image: IMAGE, ports: [{ containerPort: 80 }] },
  ];
  expect((await podOf(service({ containers }))).containers).toEqual([
    { image: IMAGE, name: "user-container-0", resources: {} },
    { image: IMAGE, name: "user-container-1", resources: {} },
    { ...DEFAULTED.containers[0], name: "user-container-2", ports: [{ containerPort: 80, protocol: "TCP" }] },
  ]);
});

test.each([
  [{ httpGet: { path: "/ok" } }, { httpGet: { path: "/ok", port: 0 }, successThreshold: 1 }],
  [{ grpc: { port: 9000 } }, { grpc: { port: 9000, service: "" }, successThreshold: 1 }],
  [
    { periodSeconds: 5 },
    { tcpSocket: { port: 0 }, periodSeconds: 5, successThreshold: 1, failureThreshold: 3, timeoutSeconds: 1 },
  ],
])("the readiness probe %j is completed", async (readinessProbe, expected) => {
  expect((await containerOf(withContainer({ readinessProbe }))).readinessProbe).toEqual(expected);
});

test("a mount is read-only unless its volume is made to be written", async () => {
  const volumes = [
    { name: "keys", secret: { secretName: "keys" } },
    { name: "scratch", emptyDir: {} },
  ];
  const volumeMounts = [
    { name: "keys", mountPath: "/keys" },
    { name: "scratch", mountPath: "/scratch" },
  ];
  expect((await containerOf(withContainer({ volumeMounts }, { volumes }))).volumeMounts).toEqual([
    { name: "keys", mountPath: "/keys", readOnly: true },
    { name: "scratch", mountPath: "/scratch" },
  ]);
});

test("secure defaults harden a container, let it bind a low port, and yield to its own choices", async () => {
  const object = withContainer({ ports: [{ containerPort: 80 }], securityContext: { runAsNonRoot: false } });
  const container = await containerOf(object, { "config-features": { "secure-pod-defaults": "Enabled" } });
  expect(container.securityContext).toEqual({
    allowPrivilegeEscalation: false,
    capabilities: { drop: ["ALL"], add: ["NET_BIND_SERVICE"] },
    seccompProfile: { type: "RuntimeDefault" },
    runAsNonRoot: false,
  });
});

test("empty values are dropped and quantities respelt, as Knative stores them", async () => {
  const container = {
    args: [],
    workingDir: "",
    env: [{ name: "A", value: "" }],
    volumeMounts: [{ name: "v", mountPath: "/v", readOnly: false }],
  };
  const pod = { hostPID: false, volumes: [{ name: "v", emptyDir: { medium: "", sizeLimit: "1024Mi" } }] };
  expect(await podOf(withContainer(container, pod))).toEqual({
    ...DEFAULTED,
    containers: [{ ...DEFAULTED.containers[0], env: [{ name: "A" }], volumeMounts: [{ name: "v", mountPath: "/v" }] }],
    volumes: [{ name: "v", emptyDir: { sizeLimit: "1Gi" } }],
  });
});

test("fields that knap does not know survive the patch, and so are refused by name", async () => {
  const { refusal } = await submit(withContainer({ future: { from: 1 } }));
  expect(refusal).toContain("spec.template.spec.containers[0].future: is an unknown field");
});

test("defaulting what is already defaulted needs no patch", async () => {
  const config = { "config-features": { "secure-pod-defaults": "enabled" } };
  const stored = await accepted(withContainer({ resources: { requests: { cpu: 0.5 } } }), { config });
  expect(await submit(stored, { config })).toEqual({ stored, patch: [] });
});

test("a Configuration that a Service owns is left as the Service wrote it", async () => {
  const ownerReferences = [
    { apiVersion: "serving.knative.dev/v1", kind: "Service", name: "app", uid: "1", controller: true },
  ];
  const object = manifest(
    "Configuration",
    { template: { spec: { containers: [{ image: IMAGE }] } } },
    { ownerReferences },
  );
  expect((await submit(object)).patch).toEqual([]);
});

test("the user who creates an object is its author, whatever the manifest claims", async () => {
  const annotations = { "serving.knative.dev/creator": "mallory", team: "blue" };
  expect((await accepted(service({}, { metadata: { annotations } }))).metadata.annotations).toEqual({
    "serving.knative.dev/creator": "alice",
    "serving.knative.dev/lastModifier": "alice",
    team: "blue",
  });
});
