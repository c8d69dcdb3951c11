import { describe, expect, test } from "vitest";
import { WRITE_HISTORY, writeHistoryOf } from "../../../shared/reconcile/write-history.ts";
import { SETTLED } from "../../../shared/reconcile/write-limiter.ts";
import { KINDS, NAMESPACE, patched } from "../../support/objects.ts";
import { edit } from "../../support/table.ts";
import { callsDuring, writesIn } from "./admitted.ts";
import { running, startWorld } from "./world.ts";

const APP = "Service app";
const DEPLOYMENT = "Deployment app-00001-deployment";
const kindOf = (subject) => KINDS[subject.split(" ")[0]];
const count = (calls, call) => calls.filter((each) => each === call).length;

/** A webhook that gives each Deployment's container a variable. */
const injecting = (value) => async (kind, object) => {
  if (kind !== KINDS.Deployment) return object;
  const [container] = object.spec.template.spec.containers;
  container.env = [...container.env.filter(({ name }) => name !== "INJECTED"), { name: "INJECTED", value: value() }];
  return object;
};

/** Another controller, which acts on each version of the subject but its own. Gives the function that stops it. */
function oppose(world, subject, act) {
  let [own, stopped] = [undefined, false];
  const sync = async () => {
    const object = await world.get(subject);
    if (stopped || !object || object.metadata.resourceVersion === own) return;
    own = (await act(object, kindOf(subject), world.cluster))?.metadata.resourceVersion;
  };
  world.simulators.opponent = { watches: [kindOf(subject)], sync };
  return { start: sync, stop: () => (stopped = true) };
}
const patching = (patch) => (object, kind, cluster) =>
  patch.status ? cluster.updateStatus(kind, patched(object, patch)) : cluster.update(kind, patched(object, patch));
const deleting = (object, kind, cluster) => cluster.delete(kind, object);

describe("endless or pointless updates", () => {
  test("a webhook's steady answer costs one write, and a hundred more passes none", async () => {
    const world = await startWorld({ admit: injecting(() => "same") });
    await world.create(APP, running("hello:1"));
    const calls = await callsDuring(world, async () => {
      for (let round = 0; round < 100; round++) await world.run("revision app-00001");
      await world.advance(3600);
    });
    expect(writesIn(calls)).toEqual([]);
    expect(count(world.calls, `dry-run ${DEPLOYMENT}`)).toBe(1);
    expect(writeHistoryOf(await world.get("Revision app-00001")).contests).toBeUndefined();
  });

  test("a webhook that answers differently each time is limited and reported, and the Service is Ready", async () => {
    let [answers, varies] = [0, true];
    const world = await startWorld({ admit: injecting(() => String(varies ? answers++ : 0)) });
    await world.create(APP, running("hello:1"));
    expect(await world.state(APP)).toBe("True");
    expect(await world.message(APP, SETTLED)).toContain(
      'changing spec.template.spec.containers[0].env of Deployment "app-00001-deployment"',
    );
    await world.advance(3600);
    expect(count(world.calls, `update ${DEPLOYMENT}`)).toBeLessThan(20);

    varies = false;
    await world.advance(1800);
    expect(await world.state(APP, SETTLED)).toBeUndefined();
    await world.expectConverged();
  });

  test("healthy deploys, rollbacks and scaling never count as repeats", async () => {
    const world = await startWorld();
    await world.create(APP, running("hello:1"));
    for (let round = 0; round < 8; round++) {
      await world.edit("Revision app-00001", {
        metadata: { annotations: { "autoscaling.knative.dev/min-scale": String(1 + (round % 2)) } },
      });
      expect(await world.replicas("app-00001")).toBe(1 + (round % 2));
    }
    await world.edit(APP, running("hello:2"));
    for (let round = 0; round < 8; round++) {
      const revisionName = `app-0000${1 + (round % 2)}`;
      await world.edit(APP, { spec: { traffic: [{ revisionName, percent: 100 }] } });
      expect(await world.weights()).toEqual({ [revisionName]: 100 });
    }
    expect(world.cluster.history.filter(({ object }) => writeHistoryOf(object)?.contests)).toEqual([]);
  });

  test("a single hand edit is repaired at once, and shown nowhere", async () => {
    const world = await startWorld();
    await world.create(APP, running("hello:1"));
    await world.edit(DEPLOYMENT, { spec: { revisionHistoryLimit: 9 } });
    expect((await world.get(DEPLOYMENT)).spec.revisionHistoryLimit).toBe(0);
    expect(world.versions(APP).filter(({ status }) => JSON.stringify(status ?? {}).includes(SETTLED))).toEqual([]);
  });

  test("a damaged write history holds nothing", async () => {
    const world = await startWorld();
    await world.create(APP, running("hello:1"));
    const history = JSON.parse((await world.get("Revision app-00001")).status.annotations[WRITE_HISTORY]);
    const subject = DEPLOYMENT.replace(" ", "/");
    const contests = { [subject]: { count: 99, at: 9e15, wish: history.wishes[subject] } };
    for (const text of ["{", JSON.stringify({ ...history, contests })]) {
      await world.edit("Revision app-00001", { status: { annotations: { [WRITE_HISTORY]: text } } });
      await world.delete(DEPLOYMENT);
      expect(await world.get(DEPLOYMENT)).toBeDefined();
    }
  });
});

const HISTORY = { spec: { revisionHistoryLimit: 9 } };
const FIGHTS = {
  "a field of the Deployment": [DEPLOYMENT, patching(HISTORY), "update", "changing spec.revisionHistoryLimit of"],
  "a field, and the last-applied annotation with it": [
    DEPLOYMENT,
    patching({ ...HISTORY, metadata: { annotations: null } }),
    "update",
    "changing spec.revisionHistoryLimit of",
  ],
  "the replicas": [DEPLOYMENT, patching({ spec: { replicas: 0 } }), "update", "changing spec.replicas of"],
  "a Route's mark": [
    "Revision app-00001",
    patching({ metadata: { annotations: { "serving.knative.dev/routes": null } } }),
    "update",
    "changing metadata.annotations.serving.knative.dev/routes of",
  ],
  "the gateway's routing": [
    "HTTPRoute app.shop.example.com",
    patching({ spec: { hostnames: ["other.example.com"] } }),
    "update",
    "changing spec.hostnames[0] of",
  ],
  "a Deployment's existence": [DEPLOYMENT, deleting, "create", "deleting"],
  "a Kubernetes Service's existence": ["CoreService app-00001-private", deleting, "create", "deleting"],
  "a placeholder's existence": ["CoreService app", deleting, "create", "deleting"],
  "a Revision's existence": ["Revision app-00001", deleting, "create", "deleting"],
  "a field of the status": [APP, patching({ status: { url: "http://other" } }), "status", "changing status.url of"],
  "a field of a child's status": [
    "Route app",
    patching({ status: { url: "http://other" } }),
    "status",
    "changing status.url of",
  ],
};

describe("another controller that keeps undoing a write", () => {
  test.for(Object.keys(FIGHTS))("%s: is delayed ever longer, reported, and done in the end", async (title) => {
    const [subject, act, verb, deed] = FIGHTS[title];
    const world = await startWorld();
    await world.create(APP, running("hello:1"));
    const before = await world.get(subject);
    const opponent = oppose(world, subject, act);
    const writesWithin = async (seconds) =>
      count(await callsDuring(world, () => world.advance(seconds)), `${verb} ${subject}`);

    await opponent.start();
    expect(await writesWithin(0)).toBeLessThan(12);
    expect(await world.state(APP, SETTLED)).toBe("False WriteLoop");
    expect(await world.message(APP, SETTLED)).toContain(`${deed} ${before.kind} "${before.metadata.name}"`);
    const [early, late] = [await writesWithin(600), await writesWithin(600)];
    expect(late).toBeGreaterThan(0);
    expect(late).toBeLessThan(early);
    expect(early).toBeLessThan(16);

    opponent.stop();
    await world.advance(700);
    expect(await world.state(APP, SETTLED)).toBeUndefined();
    expect(await world.state(APP)).toBe("True");
    const { spec, status } = await world.get(subject);
    expect([spec, status?.url]).toEqual([before.spec, before.status?.url]);
    await world.expectConverged();
  });

  test("a status that is replaced whole is counted in Events", async () => {
    const world = await startWorld();
    await world.create(APP, running("hello:1"));
    const status = { conditions: [{ type: "Ready", status: "False" }] };
    const opponent = oppose(world, APP, (object, kind, cluster) => cluster.updateStatus(kind, { ...object, status }));
    await opponent.start();
    expect(count(await callsDuring(world, () => world.advance(3600)), `status ${APP}`)).toBeLessThan(20);
    const events = await world.cluster.list(KINDS.Event, NAMESPACE);
    expect(events.find(({ reason }) => reason === "WriteLoop").message).toContain('changing status of Service "app"');

    opponent.stop();
    await world.advance(700);
    expect([await world.state(APP), await world.state(APP, SETTLED)]).toEqual(["True", undefined]);
  });

  test("a change that is reverted with its last-applied annotation is not called Ready, and the user's next one is not held", async () => {
    const world = await startWorld();
    await world.create(APP, running("hello:1"));
    const { spec, metadata } = await world.get("Route app");
    const opponent = oppose(world, "Route app", (object, kind, cluster) =>
      cluster.update(kind, { ...object, spec, metadata: { ...object.metadata, annotations: metadata.annotations } }),
    );
    await world.edit(APP, { spec: { traffic: [{ percent: 100, tag: "first" }] } });
    expect(await world.state(APP)).toBe("Unknown UpdateFailed");
    expect(await world.message(APP)).toContain('changing spec.traffic[0].tag of Route "app"');

    opponent.stop();
    await world.edit(APP, { spec: { traffic: [{ percent: 100, tag: "second" }] } });
    expect(await world.weights("second-app.shop.example.com")).toEqual({ "app-00001": 100 });
    expect(await world.state(APP)).toBe("True");
  });

  test("scaling and a new Revision go on meanwhile", async () => {
    const world = await startWorld();
    await world.create(APP, running("hello:1"));
    oppose(world, DEPLOYMENT, patching(HISTORY));
    await edit(world.cluster, DEPLOYMENT, HISTORY);
    await world.advance(600);
    await world.edit("Revision app-00001", { metadata: { annotations: { "autoscaling.knative.dev/min-scale": "3" } } });
    expect(await world.replicas("app-00001")).toBe(3);
    await world.edit(APP, running("hello:2"));
    expect(await world.weights()).toEqual({ "app-00002": 100 });
  });
});
