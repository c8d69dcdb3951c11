import { setMaxListeners } from "node:events";
import { describe, expect, test } from "vitest";
import { startRelay } from "../../../infra/runtime/relay/relay.ts";
import { KINDS, NAMESPACE } from "../../support/objects.ts";
import { quietLog } from "../../support/table.ts";
import { callsDuring, startAdmittedWorld, writesIn } from "./admitted.ts";
import { running } from "./world.ts";

const submit = (world, name) =>
  world.cluster.create(KINDS.Service, { ...running("hello:1"), metadata: { namespace: NAMESPACE, name } });

async function grow(world, from, to) {
  for (let index = from; index < to; index++) await submit(world, `other-${index}`);
  await world.settle();
}

/** The real relay's first listing, as after a restart. */
async function restartRelay(world) {
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  const options = { cluster: "test", source: world.cluster, queue: world.host.queue, log: quietLog };
  const { stopped } = await startRelay({ ...options, signal: stopping.signal });
  stopping.abort();
  await stopped;
}

describe("a restart or a sweep starves real work", () => {
  test("neither writes anything, and a new Service is Ready before the rest have been looked at", async () => {
    const world = await startAdmittedWorld();
    await grow(world, 0, 6);
    await restartRelay(world);
    const calls = await callsDuring(world, () => world.sweep());
    expect(calls.filter((call) => call === "get Service other-5")).not.toEqual([]);
    expect(writesIn(calls)).toEqual([]);

    await restartRelay(world);
    const start = world.passes.length;
    await world.cluster.delete(KINDS.Service, await world.get("Service other-0"));
    await submit(world, "app");
    while ((await world.state("Service app")) !== "True") expect(await world.step()).toBe(true);
    expect(world.passes.slice(start).filter((key) => /other-[1-5]/.test(key))).toEqual([]);
    await world.settle();
    expect(world.passes.slice(start)).toContain("service/shop/other-5");
  });
});

describe("readiness slows down as a namespace fills", () => {
  test("a creation, an update and a deletion take the same calls among twelve Services as beside one", async () => {
    const world = await startAdmittedWorld();
    const life = () =>
      callsDuring(world, async () => {
        await world.create("Service app", running("hello:1"));
        await world.edit("Service app", running("hello:2"));
        expect(await world.state("Service app")).toBe("True");
        await world.delete("Service app");
      }).then((calls) => calls.map((call) => call.split(" ", 2).join(" ")).sort());
    await grow(world, 0, 1);
    const alone = await life();
    await grow(world, 1, 12);
    expect(await life()).toEqual(alone);
  });

  test("a pod gets no variable for each Service of its namespace", async () => {
    const world = await startAdmittedWorld();
    await world.create("Service app", running("hello:1"));
    world.admitting = false;
    await world.create("Service unadmitted", running("hello:1"));
    for (const name of ["app", "unadmitted"]) {
      const { spec } = await world.get(`Deployment ${name}-00001-deployment`);
      expect(spec.template.spec.enableServiceLinks).toBe(false);
    }
  });
});
