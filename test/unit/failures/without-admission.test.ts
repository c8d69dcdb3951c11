import { describe, expect, test } from "vitest";
import { dropIn, standalone } from "../../../shared/config/profile.ts";
import { OUTAGE } from "../../support/table.ts";
import { running, startWorld } from "./world.ts";

const [REVISION, DEPLOYMENT] = ["Revision app-00001", "Deployment app-00001-deployment"];
const FLAG = "kubernetes.podspec-volumes-hostpath";
const SIDECAR = { "config-deployment": { "queue-sidecar-image": "dev.local/queue" } };
const app = (more = {}) => ({ containers: [{ name: "app", image: "dev.local/app:1", ...more }] });
const HOST_PATH = {
  volumes: [{ name: "node", hostPath: { path: "/var" } }],
  ...app({ volumeMounts: [{ name: "node", mountPath: "/node", readOnly: true }] }),
};
const init = (more) => ({ ...app(), initContainers: [{ name: "init", image: "dev.local/init:1", ...more }] });

describe.for([standalone, dropIn])("in $name, a Revision gets no Deployment", (profile) => {
  const features = { "kubernetes.podspec-init-containers": "enabled", "kubernetes.podspec-securitycontext": "enabled" };
  test.for([
    [`spec.volumes[0].hostPath: needs "${FLAG}: enabled"`, HOST_PATH],
    ['spec.hostNetwork: needs "kubernetes.podspec-hostnetwork: enabled"', { ...app(), hostNetwork: true }],
    ["spec.containers[0].securityContext.privileged", app({ securityContext: { privileged: true } })],
    ["kubernetes.containerspec-addcapabilities", app({ securityContext: { capabilities: { add: ["SYS_ADMIN"] } } })],
    ["spec.nodeName: is an unknown field", { ...app(), nodeName: "one" }],
    ["spec.initContainers[0].ports[0].hostPort", init({ ports: [{ containerPort: 80, hostPort: 80 }] })],
    ["spec.initContainers[0].securityContext.procMount", init({ securityContext: { procMount: "Unmasked" } })],
    ["spec.securityContext.sysctls", { ...app(), securityContext: { sysctls: [{ name: "a", value: "1" }] } }],
    ["spec.automountServiceAccountToken", { ...app(), automountServiceAccountToken: true }],
    ["K_SERVICE is set for you", app({ env: [{ name: "K_SERVICE", value: "other" }] })],
    ['there is no volume "token"', app({ volumeMounts: [{ name: "token", mountPath: "/t" }] })],
    ["spec.timeoutSeconds: 86400 is not between", { ...app(), timeoutSeconds: 86_400 }],
  ])("%s", async ([cause, spec]) => {
    const world = await startWorld({ profile, settings: { ...SIDECAR, "config-features": features } });
    await world.create(REVISION, { spec });
    expect([await world.names("Deployment"), await world.state(REVISION)]).toEqual([[], "False SpecRefused"]);
    expect(await world.message(REVISION)).toContain(cause);
  });
});

async function deployed(features, spec = HOST_PATH) {
  const world = await startWorld({ settings: { "config-features": features } });
  await world.create("Service app", running("unused", undefined, spec));
  return world;
}

test("the Service names the flag, and goes ahead once it is on", async () => {
  const world = await deployed({});
  expect(await world.message("Service app")).toContain(FLAG);
  await world.configure("config-features", { [FLAG]: "enabled" });
  expect([await world.state("Service app"), await world.replicas("app-00001")]).toEqual(["True", 1]);
});

test("a flag that is turned off leaves a running Revision alone, and its Deployment comes back", async () => {
  const world = await deployed({ [FLAG]: "enabled" });
  const before = await world.get(DEPLOYMENT);
  await world.configure("config-features", {});
  await world.run("revision app-00001");
  expect(await world.get(DEPLOYMENT)).toEqual(before);
  await world.delete(DEPLOYMENT);
  expect([(await world.get(DEPLOYMENT)).spec, await world.state(REVISION)]).toEqual([before.spec, "True"]);

  await world.edit("Service app", { spec: { template: { spec: { timeoutSeconds: 10 } } } });
  expect(await world.state("Revision app-00002")).toBe("False SpecRefused");
});

test("it leaves one at zero alone too", async () => {
  const world = await deployed({ [FLAG]: "enabled" });
  await world.edit("Service app", running("dev.local/app:2", undefined, { volumes: null }));
  await world.advance(600);
  expect(await world.replicas("app-00001")).toBe(0);
  await world.configure("config-features", {});
  await world.delete(DEPLOYMENT);
  expect(await world.get(DEPLOYMENT)).toBeDefined();
  await world.edit("Service app", { spec: { traffic: [{ revisionName: "app-00001", percent: 100 }] } });
  expect(await world.weights()).toEqual({ "app-00001": 100 });
});

test.for([0, 1])("an edited spec does not reach the Deployment, after %i failed passes", async (failures) => {
  const world = await deployed({}, app());
  const { spec } = await world.get(DEPLOYMENT);
  if (failures) world.fail("get Deployment", OUTAGE, failures);
  const resume = world.pause("pod-autoscaler");
  await world.edit(REVISION, { spec: HOST_PATH });
  await resume();
  await world.advance(10);
  expect(await world.state(REVISION)).toBe("False SpecRefused");
  expect((await world.get(DEPLOYMENT)).spec.template).toEqual(spec.template);

  await world.edit(REVISION, { spec: { volumes: null, ...app({ readinessProbe: { tcpSocket: { port: 0 } } }) } });
  expect(await world.state(REVISION)).toBe("True");
});

test("a copy of a Revision that passed, with all its metadata and its status, is judged afresh", async () => {
  const world = await deployed({ [FLAG]: "enabled" });
  await world.configure("config-features", {});
  const { metadata, spec, status } = await world.get(REVISION);
  const { labels, annotations, ownerReferences } = metadata;
  await world.create("Revision copy", { metadata: { labels, annotations, ownerReferences }, spec, status });
  expect(await world.state("Revision copy")).toBe("False SpecRefused");
  expect(await world.names("Deployment")).toEqual(["app-00001-deployment"]);
});

describe("Cloud Run's ingress annotation", () => {
  const ingress = (value) => ({ metadata: { annotations: { "run.googleapis.com/ingress": value } } });
  const sides = async (world) => (await world.get("Ingress app")).spec.rules.map(({ visibility }) => visibility);

  test.for(["internal", "internal-and-cloud-load-balancing", "Internal"])("%s is never public", async (value) => {
    const world = await startWorld();
    await world.create("Service app", { ...running("dev.local/app:1"), ...ingress(value) });
    expect((await world.get("Service app")).status.url).toBe("http://app.shop.svc.cluster.local");
    expect(JSON.stringify(world.versions("Ingress app"))).not.toContain("ExternalIP");
  });

  test("all is public, and a change withdraws the public host", async () => {
    const world = await startWorld();
    await world.create("Service app", { ...running("dev.local/app:1"), ...ingress("all") });
    expect(await sides(world)).toEqual(["ClusterLocal", "ExternalIP"]);
    await world.edit("Service app", ingress("internal"));
    expect(await sides(world)).toEqual(["ClusterLocal"]);
  });

  test("drop-in ignores it, as Knative does", async () => {
    const world = await startWorld({ profile: dropIn, settings: SIDECAR });
    await world.create("Service app", { ...running("dev.local/app:1"), ...ingress("internal") });
    expect((await world.get("Service app")).status.url).toBe("http://app.shop.example.com");
  });
});
