import { describe, expect, test } from "vitest";
import { FAILING_IMAGES } from "../../../infra/fakes/simulated/kubelet.ts";
import { HOUR, KINDS, latest, pinned, ROUTING_STATE, SERVING } from "../../support/objects.ts";
import { edit } from "../../support/table.ts";
import { APP, CRASHING, ofRevision, scaled, startMeteredWorld, troublePods, UNREADY } from "./node.ts";
import { running, sending, startWorld } from "./world.ts";

const GRACE_SECONDS = 30;
const keeping = (most, more = {}) => ({
  "config-gc": {
    "min-non-active-revisions": "0",
    "max-non-active-revisions": String(most),
    "retain-since-create-time": "disabled",
    "retain-since-last-active-time": "disabled",
    ...more,
  },
});

describe("a superseded Revision that cannot start keeps its pods", () => {
  test.each([
    ["crashes", FAILING_IMAGES.crashes, {}],
    ["crashes, with a minimum scale", FAILING_IMAGES.crashes, scaled("min-scale", 1)],
    ["crashes, with an initial scale", FAILING_IMAGES.crashes, scaled("initial-scale", 3)],
    ["has no image", FAILING_IMAGES.cannotBePulled, {}],
    ["never passes its probe", FAILING_IMAGES.neverReady, scaled("min-scale", 2)],
  ])("one that %s is at zero within the grace period, with no metrics", async (_title, image, annotations) => {
    const world = await startWorld();
    await world.create(APP, running(image, annotations));
    await world.edit(APP, running("hello:2"));
    await world.advance(GRACE_SECONDS);
    expect(await world.replicas("app-00001")).toBe(0);
    await world.advance(HOUR);
    expect(await world.replicas("app-00001")).toBe(0);
    await world.expectConverged();
  });

  test("so is one that no Route ever named", async () => {
    const world = await startWorld();
    await world.create("Configuration app", running(FAILING_IMAGES.crashes));
    await world.edit("Configuration app", running("hello:2"));
    await world.advance(GRACE_SECONDS);
    expect(await world.replicas("app-00001")).toBe(0);
  });

  test.each([0, 1])("so is one that was Ready once, with %i requests waiting", async (requests) => {
    const { world, meter } = await startMeteredWorld();
    await world.create(APP, running("hello:1", scaled("min-scale", 1)));
    troublePods(world, ofRevision(1, CRASHING));
    await world.delete(`Pod ${(await world.names("Pod"))[0]}`);
    await meter.set("app-00001", requests);
    await world.edit(APP, running("hello:2"));
    await world.advance(GRACE_SECONDS);
    await meter.nudge("app-00001");
    expect(await world.replicas("app-00001")).toBe(0);
  });

  test("one that was only slow starts again when a Route names it, however much later", async () => {
    const world = await startWorld();
    let slow = true;
    troublePods(world, (pod) => slow && ofRevision(1, UNREADY)(pod));
    await world.create(APP, running("hello:1"));
    await world.edit(APP, running("hello:2"));
    await world.advance(HOUR);
    await world.edit(APP, sending(pinned(1)));
    await world.advance(60);
    expect(await world.state(APP)).toBe("Unknown RevisionMissing");
    slow = false;
    await world.create("ConfigMap any");
    expect(await world.weights()).toEqual({ "app-00001": 100 });
  });
});

describe("Revisions that were never routed are never collected", () => {
  async function updateFiveTimes(world, subject, image) {
    await world.create(subject, running("hello:0"));
    for (let number = 1; number <= 5; number++) {
      await world.advance(1);
      await world.edit(subject, running(`${image}:${number}`));
    }
  }

  test("a Configuration with no Route keeps its latest and two more", async () => {
    const world = await startWorld({ settings: keeping(2) });
    await updateFiveTimes(world, "Configuration app", "hello");
    expect(await world.names("Revision")).toEqual(["app-00004", "app-00005", "app-00006"]);
  });

  test("failed updates of a Service go too, and time alone takes the rest", async () => {
    const world = await startWorld({ settings: keeping(2, { "retain-since-create-time": "1h" }) });
    await updateFiveTimes(world, APP, FAILING_IMAGES.crashes);
    expect(await world.names("Revision")).toEqual(["app-00001", "app-00004", "app-00005", "app-00006"]);
    await world.advance(HOUR);
    expect(await world.names("Revision")).toEqual(["app-00001", "app-00006"]);
  });
});

describe("collection deletes a Revision that has traffic", () => {
  test.each([
    ["half of it", [pinned(1, 50), latest(50)]],
    ["only a tag", [pinned(1, 0, { tag: "old" }), latest()]],
  ])("one with %s stays", async (_title, traffic) => {
    const world = await startWorld({ settings: keeping(0) });
    await world.create(APP, running("hello:1"));
    await world.edit(APP, { spec: { ...running("hello:2").spec, traffic } });
    await world.edit(APP, running("hello:3"));
    await world.advance(HOUR);
    expect(await world.names("Revision")).toEqual(["app-00001", "app-00003"]);
  });

  async function withOneInReserve() {
    const world = await startWorld();
    await world.create(APP, running("hello:1"));
    await world.edit(APP, running("hello:2"));
    expect((await world.get("Revision app-00001")).metadata.labels[ROUTING_STATE]).toBe("reserve");
    return world;
  }
  const collectAll = (world) => world.configure("config-gc", keeping(0)["config-gc"]);

  test.each(["route", "service"])("a rollback protects it before the %s function has seen it", async (name) => {
    const world = await withOneInReserve();
    const resume = world.pause(name);
    await world.edit(APP, sending(pinned(1)));
    await collectAll(world);
    await resume();
    expect(await world.weights()).toEqual({ "app-00001": 100 });
  });

  test("a mark that lands just before the deletion stops it", async () => {
    const world = await withOneInReserve();
    const noGc = { metadata: { annotations: { [`${SERVING}/no-gc`]: "true" } } };
    world.before("delete Revision", () => edit(world.cluster, "Revision app-00001", noGc));
    await collectAll(world);
    await world.advance(60);
    expect(world.calls).toContain("delete Revision app-00001");
    expect(await world.names("Revision")).toEqual(["app-00001", "app-00002"]);
  });

  test("a Route that cannot be read keeps what it names, and holds up nothing else", async () => {
    const world = await withOneInReserve();
    await world.edit(APP, running("hello:3"));
    world.pause("route");
    const odd = { metadata: { namespace: "shop", name: "odd" }, spec: { traffic: [pinned(1, "all")] } };
    world.cluster.seed({ ...KINDS.Route, schema: KINDS.Job.schema }, odd);
    await collectAll(world);
    expect(await world.names("Revision")).toEqual(["app-00001", "app-00003"]);
    await world.expectConverged();
  });
});
