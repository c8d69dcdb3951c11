import { describe, expect, test } from "vitest";
import { IMAGE, manifest, service, submit, withContainer } from "../../support/reviews.ts";

const POD = "spec.template.spec";
const refusalOf = async (object, config) => (await submit(object, { config })).refusal;
const latest = { latestRevision: true, percent: 100 };

describe("traffic", () => {
  test.each([
    [[{ percent: 70 }], "spec.traffic: the percentages add up to 70, not 100"],
    [
      [{ percent: 120 }, { percent: -20 }],
      "spec.traffic[0].percent: 120 is not between 0 and 100; spec.traffic[1].percent: -20 is not between 0 and 100",
    ],
    [[{ ...latest, tag: "a" }, { tag: "a" }], 'spec.traffic[0].tag, spec.traffic[1].tag: "a" is used twice'],
    [
      [{ ...latest, tag: "A_b" }],
      'spec.traffic.tag[0]: "A_b" must start with a letter and have at most 63 lower-case letters, digits and dashes',
    ],
    [[{ ...latest, url: "http://a" }], "spec.traffic[0].url: is reported in status and cannot be set"],
    [[{ ...latest, revisionName: "app-1" }], "spec.traffic[0].latestRevision: cannot be true beside a revisionName"],
    [[{ latestRevision: false, percent: 100 }], "spec.traffic[0].latestRevision: false needs a revisionName"],
    [[{ percent: 100, revisionName: "a b" }], 'spec.traffic[0].revisionName: "a b" is not a valid name'],
    [
      [{ ...latest, configurationName: "app" }],
      "spec.traffic[0].configurationName: cannot be set in a Service, which uses its own Configuration",
    ],
  ])("a Service with %j is refused", async (traffic, message) => {
    expect(await refusalOf(service({}, { traffic }))).toBe(message);
  });

  test.each([[{}], [{ revisionName: "app-1", configurationName: "app" }]])(
    "a Route's target %j is refused",
    async (names) => {
      expect(await refusalOf(manifest("Route", { traffic: [{ percent: 100, ...names }] }))).toBe(
        "spec.traffic[0].configurationName, spec.traffic[0].revisionName: set exactly one of these",
      );
    },
  );

  test("a Route without a spec is refused", async () => {
    expect(await refusalOf(manifest("Route"))).toBe("spec.traffic: the percentages add up to 0, not 100");
  });
});

describe("metadata", () => {
  test.each([
    [{ name: "9lives" }, "metadata.name: "],
    [{ name: "a.b" }, "metadata.name: "],
    [{ name: "a".repeat(64) }, "metadata.name: "],
    [{ annotations: { "knap.dev/manual": "yes" } }, "metadata.annotations.knap.dev/manual: "],
    [
      { annotations: { "serving.knative.dev/rolloutDuration": "5" } },
      "metadata.annotations.serving.knative.dev/rolloutDuration: ",
    ],
    [{ annotations: { "autoscaling.knative.dev/min-scale": "1" } }, "move it to spec.template.metadata.annotations"],
  ])("a Service with %j is refused", async (metadata, expected) => {
    expect(await refusalOf(service({}, { metadata }))).toContain(expected);
  });

  test("a chosen Revision name must start with the Service's", async () => {
    expect(await refusalOf(service({}, { template: { name: "other-1" } }))).toBe(
      'spec.template.metadata.name: must start with "app-"',
    );
  });

  test("a generated name is fine, but not beside a chosen Revision name", async () => {
    const metadata = { name: undefined, generateName: "app-" };
    expect(await refusalOf(service({}, { metadata }))).toBeUndefined();
    expect(await refusalOf(service({}, { metadata, template: { name: "app-1" } }))).toBe(
      "spec.template.metadata.name: cannot be set beside generateName",
    );
  });

  test("only a Service's own children may carry its label", async () => {
    const route = manifest(
      "Route",
      { traffic: [{ ...latest, configurationName: "app" }] },
      { labels: { "serving.knative.dev/service": "app" } },
    );
    expect(await refusalOf(route)).toBe(
      'metadata.labels.serving.knative.dev/service: is only for what the Service "app" owns',
    );
  });
});

describe("a template's annotations", () => {
  const annotated = (annotations) => service({}, { template: { annotations } });

  test.each([
    ["autoscaling.knative.dev/min-scale", "0", "-1"],
    ["autoscaling.knative.dev/max-scale", "2147483647", "2147483648"],
    ["autoscaling.knative.dev/initial-scale", "1", "0"],
    ["autoscaling.knative.dev/activation-scale", "2", "1"],
    ["autoscaling.knative.dev/target", "0.01", "0"],
    ["autoscaling.knative.dev/target-utilization-percentage", "100", "100.5"],
    ["autoscaling.knative.dev/target-burst-capacity", "-1", "-0.5"],
    ["autoscaling.knative.dev/panic-window-percentage", "1", "many"],
    ["autoscaling.knative.dev/panic-threshold-percentage", "110", "109"],
    ["autoscaling.knative.dev/window", "1h", "6500ms"],
    ["autoscaling.knative.dev/scale-down-delay", "0s", "61m"],
    ["autoscaling.knative.dev/scale-to-zero-pod-retention-period", "1.5s", "-1s"],
    ["autoscaling.knative.dev/class", "scaler.example.com", "new.autoscaling.knative.dev"],
    ["autoscaling.knative.dev/metric", "rps", "memory"],
    ["serving.knative.dev/progress-deadline", "1.1h", "90"],
    ["queue.sidecar.serving.knative.dev/resource-percentage", "0.1", "0"],
    ["queue.sidecar.serving.knative.dev/memory-resource-limit", "1Gi", "1GB"],
  ])("%s takes %s but not %s", async (key, good, bad) => {
    expect(await refusalOf(annotated({ [key]: good }))).toBeUndefined();
    expect(await refusalOf(annotated({ [key]: bad }))).toContain(`spec.template.metadata.annotations.${key}: `);
  });

  test("the minimum cannot be above the maximum, in either spelling, unless that is 0", async () => {
    const bounds = (max) =>
      annotated({ "autoscaling.knative.dev/minScale": "3", "autoscaling.knative.dev/max-scale": max });
    expect(await refusalOf(bounds("2"))).toContain("min-scale is above max-scale");
    expect(await refusalOf(bounds("0"))).toBeUndefined();
  });

  test.each(["0", "11"])("a max-scale of %s is refused under a limit of 10", async (max) => {
    const config = { "config-autoscaler": { "max-scale": "5", "max-scale-limit": "10" } };
    expect(await refusalOf(annotated({ "autoscaling.knative.dev/max-scale": max }), config)).toContain(
      "must be from 1 to 10",
    );
  });
});

describe("a container", () => {
  test.each([
    ["image", { image: undefined }],
    ["image", { image: "Not An Image" }],
    ["name", { name: "queue-proxy" }],
    ["name", { name: "knap-helper" }],
    ["terminationMessagePolicy", { terminationMessagePolicy: "Logs" }],
    ["ports.containerPort", { ports: [{ containerPort: 8008 }] }],
    ["ports", { ports: [{ name: "web", containerPort: 80 }] }],
    ["ports.protocol", { ports: [{ containerPort: 80, protocol: "UDP" }] }],
    ["ports.containerPort", { ports: [{ containerPort: 9090 }] }],
    ["ports.containerPort", { ports: [{ containerPort: 65536 }] }],
    ["ports[0].containerPort", { ports: [{ containerPort: "80" }] }],
    ["env[0].name", { env: [{ value: "1" }] }],
    ["env[1].name", { env: [{ name: "A" }, { name: "PORT" }] }],
    ["env[0].name", { env: [{ name: "K_REVISION" }] }],
    ["envFrom.configMapRef", { envFrom: [{ prefix: "A" }] }],
    ["resources.limits.memory", { resources: { limits: { memory: "1GB" } } }],
    ["securityContext.privileged", { securityContext: { privileged: true } }],
    ["securityContext.runAsGroup", { securityContext: { runAsGroup: -1 } }],
    ["livenessProbe.exec", { livenessProbe: { periodSeconds: 1 } }],
    ["readinessProbe.httpGet", { readinessProbe: { httpGet: {}, tcpSocket: {} } }],
    ["readinessProbe.timeoutSeconds", { readinessProbe: { timeoutSeconds: 2 } }],
    ["readinessProbe.initialDelaySeconds", { readinessProbe: { initialDelaySeconds: -1 } }],
    ["startupProbe.httpGet.port", { startupProbe: { httpGet: { port: "admin" } } }],
    ["volumeMounts[0].name", { volumeMounts: [{ name: "absent", mountPath: "/a" }] }],
  ])("is refused at %s for %j", async (path, container) => {
    const [first] = (await refusalOf(withContainer(container))).split(/[,:] /);
    expect(first).toBe(`${POD}.containers[0].${path}`);
  });
});

describe("a pod", () => {
  const serving = { image: IMAGE, ports: [{ containerPort: 80 }] };
  const scratch = { name: "scratch", emptyDir: {} };
  const mounting = (volumes, ...paths) => ({
    volumes,
    containers: [{ image: IMAGE, volumeMounts: paths.map((mountPath) => ({ name: volumes[0].name, mountPath })) }],
  });

  test.each([
    ["containers: needs at least one container", { containers: [] }],
    ["containers[*].ports: only one port can be served", { containers: [serving, serving] }],
    ["containers[*].ports: give a port to the container", { containers: [{ image: IMAGE }, { image: IMAGE }] }],
    [
      'containers[1].name: "a" is used twice',
      {
        containers: [
          { ...serving, name: "a" },
          { image: IMAGE, name: "a" },
        ],
      },
    ],
    ["timeoutSeconds: 601 is not between 0 and 600", { timeoutSeconds: 601 }],
    ["containerConcurrency: -1 is not between 0 and 1000", { containerConcurrency: -1 }],
    ['volumes[0].name: no container mounts "scratch"', mounting([scratch])],
    ['volumes[1].name: "scratch" is used twice', mounting([scratch, scratch], "/a")],
    ['volumes[0].name: "My_Disk" must be lower-case', mounting([{ name: "My_Disk", emptyDir: {} }], "/a")],
    ["volumes[0].emptyDir: set exactly one of these", mounting([{ ...scratch, secret: {} }], "/a")],
    ["containers[0].volumeMounts[0].mountPath: must be an absolute path", mounting([scratch], "a")],
    ["containers[0].volumeMounts[0].mountPath: /a/..//dev/ is reserved", mounting([scratch], "/a/..//dev/")],
    ["containers[0].volumeMounts[1].mountPath: /a/ is used twice", mounting([scratch], "/a", "/a/")],
  ])("is refused with %s", async (message, pod) => {
    expect(await refusalOf(service(pod))).toContain(`${POD}.${message}`);
  });

  test("a bad service account is refused in the layout that conformance requires", async () => {
    expect(await refusalOf(service({ serviceAccountName: "a@b" }))).toContain(
      `a@b: ${POD}.serviceAccountName\na lowercase RFC 1123 subdomain must`,
    );
  });

  const sole = (container) => ({ containers: [{ image: IMAGE, ...container }] });
  test.each([
    ["nodeSelector", "kubernetes.podspec-nodeselector", { nodeSelector: { disk: "ssd" } }],
    ["hostIPC", "kubernetes.podspec-hostipc", { hostIPC: true }],
    ["tolerations", "kubernetes.podspec-tolerations", { tolerations: [{ key: "a" }] }],
    ["securityContext.fsGroup", "kubernetes.podspec-securitycontext", { securityContext: { fsGroup: 1 } }],
    ["initContainers", "kubernetes.podspec-init-containers", { initContainers: [{ image: IMAGE }] }],
    [
      "volumes[0].hostPath",
      "kubernetes.podspec-volumes-hostpath",
      mounting([{ name: "v", hostPath: { path: "/a" } }], "/a"),
    ],
    [
      "containers[1].livenessProbe",
      "multi-container-probing",
      { containers: [serving, { image: IMAGE, livenessProbe: { tcpSocket: { port: 1 } } }] },
    ],
    [
      "containers[0].env[0].valueFrom.fieldRef",
      "kubernetes.podspec-fieldref",
      sole({ env: [{ name: "A", valueFrom: { fieldRef: {} } }] }),
    ],
    [
      "containers[0].securityContext.capabilities.add",
      "kubernetes.containerspec-addcapabilities",
      sole({ securityContext: { capabilities: { add: ["NET_RAW"] } } }),
    ],
  ])("may set %s only with %s", async (path, flag, pod) => {
    expect(await refusalOf(service(pod))).toContain(
      `${POD}.${path}: needs "${flag}: enabled" in the ConfigMap config-features`,
    );
    expect(await refusalOf(service(pod), { "config-features": { [flag]: "enabled" } })).toBeUndefined();
  });

  test("needs no flag for a gated field that is empty or false", async () => {
    expect(await refusalOf(service({ nodeSelector: {}, tolerations: [], hostNetwork: false }))).toBeUndefined();
  });

  test("needs a second flag to write to a claim", async () => {
    const pod = mounting([{ name: "data", persistentVolumeClaim: { claimName: "data" } }], "/data");
    const config = { "config-features": { "kubernetes.podspec-persistent-volume-claim": "enabled" } };
    expect(await refusalOf(service(pod), config)).toContain("kubernetes.podspec-persistent-volume-write");
  });
});

test("a Revision's faults are named from its own spec, all at once", async () => {
  expect(await refusalOf(manifest("Revision", { containers: [{}], timeoutSeconds: -1 }))).toBe(
    "spec.containers[0].image: is required; spec.timeoutSeconds: -1 is not between 0 and 600, the range that config-defaults allows",
  );
});
