import { describe, expect, test } from "vitest";
import { catalog } from "../../../functions/catalog.ts";
import { baseParts, installManifest } from "../../../infra/install/install.ts";
import { detach } from "../../../infra/install/uninstall.ts";
import { webhookManifests } from "../../../infra/install/webhooks.ts";
import { KINDS, NAMESPACE, patched, SERVING } from "../../support/objects.ts";
import { edit, TERMINATING } from "../../support/table.ts";
import { callsDuring, startAdmittedWorld, writesIn } from "./admitted.ts";
import { running, sending } from "./world.ts";

const APP = "Service app";
const WEBHOOKS = webhookManifests({ url: "https://127.0.0.1:1/default", kinds: catalog.admission.kinds });

async function serving() {
  const world = await startAdmittedWorld();
  await world.create(APP, running("hello:1"));
  return world;
}

describe("a GitOps tool is refused, or sees drift for ever", () => {
  const authors = async (world) => {
    const { annotations } = (await world.get(APP)).metadata;
    return [annotations[`${SERVING}/creator`], annotations[`${SERVING}/lastModifier`]];
  };

  test("a manifest without its authors replaces the Service, and only a changed author is refused", async () => {
    const world = await serving();
    world.user = "bob";
    const put = (manifest, annotations?) =>
      world.cluster.update(KINDS.Service, {
        ...manifest,
        metadata: { namespace: NAMESPACE, name: "app", annotations },
      });
    const stored = world.cluster.history.length;
    await put(running("hello:1"));
    expect(world.cluster.history).toHaveLength(stored);

    await put(patched(running("hello:1"), sending({ percent: 100, tag: "blue" })));
    await world.settle();
    expect(await authors(world)).toEqual(["alice", "bob"]);
    expect([await world.state(APP), await world.names("Revision")]).toEqual(["True", ["app-00001"]]);
    await expect(put(running("hello:1"), { [`${SERVING}/creator`]: "bob" })).rejects.toThrow("cannot change");
  });

  test("what was installed stays as it was while knap runs, and installing again changes nothing", async () => {
    const world = await serving();
    const parts = [...baseParts(), ...WEBHOOKS];
    for (const part of parts) await installManifest(world.cluster, part);
    const read = () =>
      Promise.all(
        parts.map(({ kind, object: { metadata } }) => world.cluster.get(kind, metadata.namespace, metadata.name)),
      );
    const installed = await read();
    await world.edit(APP, running("hello:2"));
    await world.sweep();
    for (const part of parts) expect(await installManifest(world.cluster, part)).toBe("kept");
    expect(await read()).toEqual(installed);
  });
});

describe("a bad or missing ConfigMap stops the control plane, and admission blocks its repair", () => {
  const DAMAGE = {
    invalid: (world) => world.configure("config-domain", { "Not A Domain": "" }),
    async deleted(world) {
      await world.cluster.delete(KINDS.ConfigMap, await world.get("ConfigMap config-domain", "knative-serving"));
      await world.settle();
    },
  };

  test.for(Object.keys(DAMAGE))(
    "one that is %s is reported, its last good version serves, and it can be mended",
    async (how) => {
      const world = await startAdmittedWorld({ settings: { "config-domain": { "example.org": "" } } });
      world.admitting = false;
      await DAMAGE[how](world);
      world.admitting = true;
      // No function has a memory, so each of these passes is a cold start.
      await world.create(APP, running("hello:1"));
      expect([await world.state(APP), (await world.get(APP)).status.url]).toEqual([
        "True",
        "http://app.shop.example.org",
      ]);
      const events = await world.cluster.list(KINDS.Event, "knative-serving");
      expect(events.map(({ message }) => message)).toEqual([expect.stringContaining("config-domain is ignored")]);

      await world.configure("config-domain", { "example.net": "" });
      expect((await world.get(APP)).status.url).toBe("http://app.shop.example.net");
      await world.expectConverged();
    },
  );

  test("a damaged snapshot is made again", async () => {
    const world = await serving();
    await world.configure("knap-config-snapshot", { "snapshot.json": "{" });
    await world.edit(APP, running("hello:2"));
    expect(await world.weights()).toEqual({ "app-00002": 100 });
    expect((await world.get("ConfigMap knap-config-snapshot", "knative-serving")).data["snapshot.json"]).toContain(
      "maps",
    );
  });

  test("the webhooks that fail closed cover no deletion, and no kind but Knative Serving's", () => {
    const closed = WEBHOOKS.flatMap(({ object }) => object.webhooks).filter(
      ({ failurePolicy }) => failurePolicy === "Fail",
    );
    const rules = closed.flatMap(({ rules }) => rules);
    expect(new Set(rules.flatMap(({ apiGroups }) => apiGroups))).toEqual(new Set([SERVING]));
    expect(new Set(rules.flatMap(({ operations }) => operations))).toEqual(new Set(["CREATE", "UPDATE"]));
  });
});

describe("a finalizer hangs the deletion of an object or a namespace", () => {
  const everything = async (world) =>
    (await Promise.all(Object.keys(KINDS).flatMap((kind) => (kind === "Event" ? [] : world.names(kind))))).flat();

  test("an invalid Route gets and loses its finalizer", async () => {
    const world = await startAdmittedWorld();
    world.cluster.seed(KINDS.Route, { metadata: { namespace: NAMESPACE, name: "web" }, ...sending({ percent: 7 }) });
    await world.settle();
    expect((await world.get("Route web")).metadata.finalizers).toEqual([`routes.${SERVING}`]);
    await world.delete("Route web");
    expect(await everything(world)).toEqual([]);
  });

  test("those that Knative left are honoured, and a stranger's stays", async () => {
    const world = await serving();
    await edit(world.cluster, "Ingress app", {
      metadata: { finalizers: ["ingresses.networking.internal.knative.dev"] },
    });
    await world.create("Route web", {
      metadata: { finalizers: [`routes.${SERVING}`, "example.com/audit"] },
      ...sending({ revisionName: "app-00001", percent: 100 }),
    });
    await world.delete("Route web");
    expect((await world.get("Route web")).metadata.finalizers).toEqual(["example.com/audit"]);
    expect((await world.get("Revision app-00001")).metadata.annotations[`${SERVING}/routes`]).toBe("app");
    await world.edit("Route web", { metadata: { finalizers: null } });
    await world.delete(APP);
    expect(await everything(world)).toEqual([]);
  });

  test("nothing is made for a Service that is deleted in the foreground", async () => {
    const world = await serving();
    await world.edit(APP, { metadata: { finalizers: ["foregroundDeletion"] } });
    const calls = await callsDuring(world, async () => {
      for (const subject of [APP, "Route app", "Configuration app"]) await world.delete(subject);
      await world.edit(APP, { metadata: { finalizers: null } });
    });
    expect(calls.filter((call) => /^create (?!Event)/.test(call))).toEqual([]);
    expect(await everything(world)).toEqual([]);
  });

  test("a namespace that is being emptied is neither refilled nor retried", async () => {
    const world = await serving();
    world.fail("create", TERMINATING);
    for (const subject of ["Deployment app-00001-deployment", "CoreService app", "Route app", "Revision app-00001"])
      await world.delete(subject);
    expect(writesIn(await callsDuring(world, () => world.advance(3600)))).toEqual([]);
    await world.delete(APP);
    expect([await everything(world), world.deadLetters]).toEqual([[], []]);
  });

  test("with the control plane taken away first, nothing is left stuck", async () => {
    const world = await serving();
    await world.create("DomainMapping shop.example.org", {
      spec: { ref: { apiVersion: `${SERVING}/v1`, kind: "Service", name: "app", namespace: NAMESPACE } },
    });
    await detach(world.cluster, () => {});
    for (const subject of [APP, "DomainMapping shop.example.org"])
      await world.cluster.delete(KINDS[subject.split(" ")[0]], await world.get(subject));
    expect(await everything(world)).toEqual([]);
  });
});
