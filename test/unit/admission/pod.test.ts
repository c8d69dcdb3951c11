import { describe, expect, test } from "vitest";
import { MemoryCluster } from "../../../infra/fakes/memory/cluster.ts";
import { Pod } from "../../../shared/api/kubernetes.ts";
import { ApiError } from "../../../shared/util/errors.ts";
import { IMAGE, manifest, service, submit, withContainer } from "../../support/reviews.ts";

const POD = "spec.template.spec";
const refusalOf = async (object, flags = {}) =>
  (await submit(object, { config: { "config-features": flags } })).refusal;
const on = (name) => ({ [`kubernetes.podspec-${name}`]: "enabled" });
const withVolume = (source, mount = {}) =>
  withContainer({ volumeMounts: [{ name: "v", mountPath: "/v", ...mount }] }, { volumes: [{ name: "v", ...source }] });
const projecting = (source) => withVolume({ projected: { sources: [source] } });
const withSidecar = (more) =>
  service({
    containers: [
      { image: IMAGE, ports: [{ containerPort: 80 }] },
      { image: IMAGE, ...more },
    ],
  });
const withInit = (more) => service({ initContainers: [{ image: IMAGE, ...more }] });
const adding = (...add) => withContainer({ securityContext: { capabilities: { add } } });
const probing = { "multi-container-probing": "enabled" };
const hardened = { "secure-pod-defaults": "enabled" };

test.each([
  ["volumes[0].secret.items[0].path", withVolume({ secret: { secretName: "a", items: [{ key: "a" }] } })],
  ["volumes[0].items[0].key", withVolume({ configMap: { name: "a", items: [{ path: "a" }] } })],
  ["volumes[0].projected.sources[0].secret.name", projecting({ secret: {} })],
  ["volumes[0].projected[0].serviceAccountToken.path", projecting({ serviceAccountToken: {} })],
  ["volumes[0].projected[0].downwardAPI.items[0].fieldRef", projecting({ downwardAPI: { items: [{ path: "a" }] } })],
  ["volumes[0].emptyDir.medium", withVolume({ emptyDir: { medium: "Tape" } })],
  ["volumes[0].emptyDir.sizeLimit", withVolume({ emptyDir: { sizeLimit: "-1" } })],
  ["volumes[0].image.reference", withVolume({ image: {} }), on("volumes-image")],
  ["volumes[0].csi", withVolume({ csi: { driver: "a" } }), { "kubernetes.podspec-volumes-csi": "allowed" }],
  [
    "containers[0].volumeMounts[0].mountPropagation",
    withVolume({ emptyDir: {} }, { mountPropagation: "Bidirectional" }),
    on("volumes-mount-propagation"),
  ],
  ["containers[1].startupProbe.periodSeconds", withSidecar({ startupProbe: { exec: {}, periodSeconds: 1 } })],
  ["containers[1].livenessProbe.httpGet.port", withSidecar({ livenessProbe: { httpGet: {} } }), probing],
  ["initContainers[0].readinessProbe", withInit({ readinessProbe: { exec: {} } }), on("init-containers")],
  ["containers[0].name", withInit({ name: "queue-proxy" }), on("init-containers")],
  ["automountServiceAccountToken", service({ automountServiceAccountToken: true })],
  ["shareProcessNamespace", service({ shareProcessNamespace: false })],
  ["securityContext", service({ securityContext: {} })],
  ["securityContext.sysctls", service({ securityContext: { sysctls: [{ name: "a" }] } }), on("securitycontext")],
  [
    "securityContext.supplementalGroups[1]",
    service({ securityContext: { supplementalGroups: [1, -1] } }),
    on("securitycontext"),
  ],
  ["securityContext.fsGroup", service({ securityContext: { fsGroup: 1 } }), hardened],
  ["containers[0].securityContext.capabilities.add", adding("NET_BIND_SERVICE")],
])("a refusal names %s", async (path, object, flags = {}) => {
  expect((await refusalOf(object, flags))?.split(/[ ,:;)]+/)).toContain(`${POD}.${path}`);
});

test.each([
  ["a field whose flag is only allowed", service({ dnsPolicy: "None" }), { "kubernetes.podspec-dnspolicy": "Allowed" }],
  [
    "a stock seccomp profile under secure defaults",
    service({ securityContext: { seccompProfile: { type: "Unconfined" } } }),
    hardened,
  ],
  ["the low-port capability under secure defaults", adding("NET_BIND_SERVICE"), hardened],
  ["PORT in a sidecar", withSidecar({ env: [{ name: "PORT", value: "1" }] })],
  [
    "any port in an init container",
    withInit({ ports: [{ name: "dns", containerPort: 53, protocol: "UDP" }] }),
    on("init-containers"),
  ],
  ["a probe of the unnamed port as http", withContainer({ livenessProbe: { httpGet: { port: "http" } } })],
])("%s is accepted", async (_name, object, flags = {}) => {
  expect(await refusalOf(object, flags)).toBeUndefined();
});

test.each([
  [{ "networking.knative.dev/visibility": "cluster-local" }, "not one of Knative's networking annotations"],
  [
    { "autoscaling.knative.dev/min-scale": "3", "autoscaling.knative.dev/activation-scale": "2" },
    "min-scale is above activation-scale",
  ],
  [
    {
      "autoscaling.knative.dev/class": "kpa.autoscaling.knative.dev",
      "autoscaling.knative.dev/metricAggregationAlgorithm": "mean",
    },
    "is not linear",
  ],
])("a template annotated %j is refused", async (annotations, message) => {
  expect(await refusalOf(service({}, { template: { annotations } }))).toContain(message);
});

test("only a Configuration's own Revisions may carry its label", async () => {
  const labels = { "serving.knative.dev/configuration": "app" };
  expect(await refusalOf(manifest("Revision", { containers: [{ image: IMAGE }] }, { labels }))).toContain(
    "metadata.labels",
  );
});

describe("a dry run", () => {
  const request = { dryRun: true };
  const greedy = withContainer({ resources: { requests: { cpu: "1001m" }, limits: { cpu: 1 } } });
  const answering = (message) =>
    Object.assign(new MemoryCluster(), { create: () => Promise.reject(new ApiError(403, "Forbidden", message)) });
  const noRight = 'User "knap" cannot create resource "pods" in API group ""';

  test("leaves no pod behind", async () => {
    const api = new MemoryCluster();
    expect((await submit(service(), { api, request })).refusal).toBeUndefined();
    expect(await api.list(Pod, "ns")).toEqual([]);
  });

  test("passes on the API server's refusal of the pod", async () => {
    expect((await submit(service(), { api: answering("exceeded quota"), request })).refusal).toBe(
      "spec.template: Kubernetes would refuse its pods: exceeded quota",
    );
  });

  test("falls back on its own rules without permission to create pods", async () => {
    expect((await submit(service(), { api: answering(noRight), request })).refusal).toBeUndefined();
    expect((await submit(greedy, { api: answering(noRight), request })).refusal).toContain(
      "spec.containers[0].resources.requests",
    );
  });

  test("is the only write refused for its pods; a real one is warned", async () => {
    expect((await submit(greedy, { api: answering("exceeded quota") })).warnings).toEqual([
      `${POD}.containers[0].resources.requests: cpu is above its limit, so Kubernetes will refuse the pods`,
    ]);
  });
});
