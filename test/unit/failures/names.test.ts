import { createHash } from "node:crypto";
import { describe, expect, test } from "vitest";
import { KINDS, NAMESPACE, patched } from "../../support/objects.ts";
import { OUTAGE } from "../../support/table.ts";
import { startAdmittedWorld } from "./admitted.ts";
import { running, sending, startWorld, stateOf } from "./world.ts";

const APP = "Service app";
const md5 = (text) => createHash("md5").update(text).digest("hex");

describe("a name passes admission but can never become Ready", () => {
  test("names up to 63 characters work, also two that differ only in the last", async () => {
    const world = await startAdmittedWorld();
    const names = [...[46, 47, 50, 57, 58, 63].map((length) => "a".repeat(length)), `${"a".repeat(62)}b`];
    for (const name of names) {
      await world.create(`Service ${name}`, running("hello:1"));
      expect(await world.state(`Service ${name}`), name).toBe("True");
    }
    const revisions = names.map((name) => `${name.length <= 57 ? name : name.slice(0, 25) + md5(name)}-00001`);
    expect(await world.names("Revision")).toEqual(revisions.toSorted());
    expect(await world.names("Deployment")).toContain(`${"a".repeat(20)}${md5(revisions.at(-1))}-deployment`);
    expect(world.warnings).toEqual([]);
  });

  test("a tag that makes the host too long is warned of, fails clearly, and leaves the traffic", async () => {
    const world = await startAdmittedWorld();
    const name = "a".repeat(60);
    await world.create(`Service ${name}`, running("hello:1"));
    await world.edit(`Service ${name}`, sending({ percent: 100, tag: "canary" }));
    expect(world.warnings[0]).toContain("impossible host name");
    expect(await world.state(`Service ${name}`)).toBe("False ErrorConfig");
    expect(await world.message(`Service ${name}`)).toContain(`"canary-${name}" cannot be a host name`);
    expect(Object.values(await world.weights(`${name}.shop.example.com`))).toEqual([100]);
    await world.edit(`Service ${name}`, sending({ percent: 100, tag: "c" }));
    expect(await world.state(`Service ${name}`)).toBe("True");
  });

  test("so is a name that the domain template makes too long", async () => {
    const template = { "domain-template": "{{.Name}}-{{.Namespace}}.{{.Domain}}" };
    const world = await startAdmittedWorld({ settings: { "config-network": template } });
    const name = "a".repeat(60);
    await world.create(`Service ${name}`, running("hello:1"));
    expect(world.warnings).toEqual([expect.stringContaining(`impossible host name "${name}-shop.example.com"`)]);
    expect(await world.state(`Service ${name}`)).toBe("False ErrorConfig");
  });
});

describe("a chosen Revision name clashes with new defaults or with its reuse", () => {
  const named = (name, image) => patched(running(image), { spec: { template: { metadata: { name } } } });
  const apply = async (world, manifest) => {
    const { metadata } = await world.get(APP);
    await world.cluster.update(KINDS.Service, { ...manifest, metadata });
    await world.settle();
  };

  const EARLIER = [{}, { "revision-timeout-seconds": "200", "revision-cpu-request": "100m" }];

  test.for(EARLIER)("new defaults, after %j, do not make an unchanged template a changed one", async (earlier) => {
    const world = await startAdmittedWorld({ settings: { "config-defaults": earlier } });
    await world.create(APP, named("app-v1", "hello:1"));
    await world.configure("config-defaults", { "revision-timeout-seconds": "120", "revision-cpu-request": "250m" });
    await world.edit(APP, sending({ percent: 100, tag: "patched" }));
    await apply(world, patched(named("app-v1", "hello:1"), sending({ percent: 100, tag: "replaced" })));
    expect(await world.names("Revision")).toEqual(["app-v1"]);
    expect(await world.weights("replaced-app.shop.example.com")).toEqual({ "app-v1": 100 });
    for (const change of [running("hello:2"), running("hello:1", undefined, { timeoutSeconds: 77 })])
      await expect(apply(world, patched(named("app-v1", "hello:1"), change))).rejects.toThrow(
        "needs a name other than",
      );
  });

  test("the same spec reuses the name's Revision, and another fails and leaves the traffic", async () => {
    const world = await startAdmittedWorld();
    await world.create(APP, named("app-v1", "hello:1"));
    const { uid } = (await world.get("Revision app-v1")).metadata;
    await world.configure("config-defaults", { "revision-timeout-seconds": "120", "revision-cpu-request": "250m" });
    await apply(world, named("app-v2", "hello:2"));
    await apply(world, named("app-v1", "hello:1"));
    expect([await world.state(APP), await world.weights()]).toEqual(["True", { "app-v1": 100 }]);

    await apply(world, named("app-v2", "hello:2"));
    await apply(world, named("app-v1", "hello:3"));
    expect([await world.state(APP), await world.weights()]).toEqual(["False RevisionNameTaken", { "app-v2": 100 }]);
    expect((await world.get("Revision app-v1")).metadata.uid).toBe(uid);
  });
});

describe("one generation gets two Revisions", () => {
  async function expectOneRevision(world) {
    await world.advance(10);
    expect(await world.names("Revision")).toEqual(["app-00001"]);
    expect(await world.state(APP)).toBe("True");
    expect(world.versions(APP).filter((version) => stateOf(version)?.startsWith("False"))).toEqual([]);
    const events = await world.cluster.list(KINDS.Event, NAMESPACE);
    expect(events.filter(({ message }) => message.includes("already exists"))).toEqual([]);
  }

  test("not when its event is delivered twice at once", async () => {
    const world = await startWorld();
    world.before("create Revision", () => world.run("configuration app"));
    await world.create(APP, running("hello:1"));
    expect(world.calls.filter((call) => call === "create Revision app-00001")).toHaveLength(2);
    await expectOneRevision(world);
  });

  test("nor when the status write after it is lost", async () => {
    const world = await startWorld();
    world.fail("status Configuration", OUTAGE, 3);
    await world.create(APP, running("hello:1"));
    await expectOneRevision(world);
  });
});
