// What knap relies on in an API server. The in-memory cluster and a real one must both pass, so the model cannot drift.
import { randomUUID } from "node:crypto";
import { beforeEach, describe, expect, onTestFinished, test } from "vitest";
import type { Watchable } from "../../infra/kubernetes/watchable.ts";
import { Deployment, Namespace } from "../../shared/api/kubernetes.ts";
import { Route } from "../../shared/api/serving.ts";
import type { ClusterApi } from "../../shared/ports/cluster.ts";
import { patiently } from "./processes.ts";

export interface ContractSubject {
  /** Serves Routes, and has nothing that reconciles them. */
  api: ClusterApi & Watchable;
  /** A resourceVersion that is too old to watch from. */
  expiredVersion(): Promise<string>;
}

const specOf = (revisionName) => ({ traffic: [{ revisionName, percent: 100 }] });
const withMetadata = (object, metadata) => ({ ...object, metadata: { ...object.metadata, ...metadata } });
const ownedBy = (...owners) => ({
  ownerReferences: owners.map(({ apiVersion, kind, metadata: { name, uid } }) => ({ apiVersion, kind, name, uid })),
});
const CONFLICT = { code: 409, reason: "Conflict", stale: true };
const INVALID = { code: 422, reason: "Invalid", refused: true };
const HELD = { finalizers: ["example.com/hold"] };

export function clusterContract(subject: () => ContractSubject): void {
  let api: ContractSubject["api"];
  let namespace: string;

  beforeEach(async () => {
    ({ api } = subject());
    namespace = await newNamespace();
  });

  async function newNamespace() {
    return (await api.create(Namespace, { metadata: { name: `contract-${randomUUID()}` } })).metadata.name;
  }

  const draft = (name, metadata = {}) => ({ metadata: { namespace, name, ...metadata }, spec: specOf("one") });
  const create = (name, metadata?) => api.create(Route, draft(name, metadata));
  const get = (name) => api.get(Route, namespace, name);
  const names = async (labels?) => (await api.list(Route, namespace, labels)).map(({ metadata }) => metadata.name);
  const untilOnly = (...left) => expect.poll(() => names(), patiently).toEqual(left);

  describe("creating", () => {
    test("gives an identity, a version and generation 1, and drops the status", async () => {
      const created = await api.create(Route, { ...draft("a", { generation: 7 }), status: { url: "http://a" } });
      expect(created).toEqual({
        apiVersion: Route.apiVersion,
        kind: "Route",
        metadata: {
          namespace,
          name: "a",
          generation: 1,
          uid: expect.stringMatching(/./),
          resourceVersion: expect.stringMatching(/./),
          creationTimestamp: expect.stringMatching(/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$/),
        },
        spec: specOf("one"),
      });
      expect(await get("a")).toEqual(created);
    });

    test("a name that is taken is AlreadyExists", async () => {
      await create("a");
      await expect(create("a")).rejects.toMatchObject({ code: 409, reason: "AlreadyExists", stale: true });
    });

    test("generateName gives a new name each time", async () => {
      await create("", { generateName: "a-" });
      await create("", { generateName: "a-" });
      expect(await names()).toEqual([expect.stringMatching(/^a-\w{5}$/), expect.stringMatching(/^a-\w{5}$/)]);
    });

    test("empty labels and annotations are not kept", async () => {
      const { metadata } = await create("a", { labels: {}, annotations: {} });
      expect([metadata.labels, metadata.annotations]).toEqual([undefined, undefined]);
    });
  });

  describe("versions and preconditions", () => {
    const writes = {
      update: (object) => api.update(Route, { ...object, spec: specOf("late") }),
      "a dry run": (object) => api.update(Route, { ...object, spec: specOf("late") }, { dryRun: true }),
      "an update that changes nothing": (object) => api.update(Route, object),
      updateStatus: (object) => api.updateStatus(Route, { ...object, status: { url: "http://late" } }),
      delete: (object) => api.delete(Route, object),
    };

    test.for(Object.keys(writes))("%s from an old version is a Conflict", async (verb) => {
      const old = await create("a");
      const current = await api.update(Route, withMetadata(old, { labels: { a: "b" } }));
      await expect(writes[verb](old)).rejects.toMatchObject(CONFLICT);
      expect(await get("a")).toEqual(current);
    });

    test.for(Object.keys(writes))("%s with the UID of an earlier object of that name is a Conflict", async (verb) => {
      const first = await create("a");
      await api.delete(Route, first);
      const second = await create("a");
      await expect(writes[verb](withMetadata(second, { uid: first.metadata.uid }))).rejects.toMatchObject(CONFLICT);
      expect(await get("a")).toEqual(second);
    });

    test.for(["update", "updateStatus"])("%s of what is gone is stale, and does not bring it back", async (verb) => {
      const gone = await create("a");
      await api.delete(Route, gone);
      await expect(writes[verb](gone)).rejects.toMatchObject({ stale: true, refused: false });
      await expect(writes[verb](withMetadata(gone, { uid: undefined }))).rejects.toMatchObject({
        code: 404,
        reason: "NotFound",
      });
      expect(await get("a")).toBeUndefined();
    });

    test("deleting what is gone succeeds, and so does deleting by name alone", async () => {
      const created = await create("a");
      await api.delete(Route, draft("a"));
      await api.delete(Route, created);
      expect(await get("a")).toBeUndefined();
    });

    test("of several writers from one version, one wins", async () => {
      const read = await create("a");
      const results = await Promise.allSettled(
        ["x", "y", "z"].map((name) => api.update(Route, { ...read, spec: specOf(name) })),
      );
      expect(results.flatMap(({ value }) => value ?? [])).toEqual([await get("a")]);
      expect(results.flatMap(({ reason }) => reason ?? [])).toMatchObject([CONFLICT, CONFLICT]);
    });

    test("a write that changes nothing keeps the version", async () => {
      const stored = await api.updateStatus(Route, { ...(await create("a")), status: { url: "http://a" } });
      expect(await api.update(Route, stored)).toEqual(stored);
      expect(await api.updateStatus(Route, stored)).toEqual(stored);
    });
  });

  describe("generations and the status subresource", () => {
    test("only a change of spec makes a generation, and every change makes a version", async () => {
      const created = await create("a");
      const marked = await api.update(
        Route,
        withMetadata(created, { labels: { a: "b" }, annotations: { c: "d" }, generation: 9 }),
      );
      const reported = await api.updateStatus(Route, { ...marked, status: { url: "http://a" } });
      const changed = await api.update(Route, { ...reported, spec: specOf("two") });
      const steps = [created, marked, reported, changed].map(({ metadata }) => metadata);
      expect(steps.map(({ generation }) => generation)).toEqual([1, 1, 1, 2]);
      expect(new Set(steps.map(({ resourceVersion }) => resourceVersion)).size).toBe(4);
    });

    test("a Deployment's annotations make a generation too", async () => {
      const labels = { app: "a" };
      const template = { metadata: { labels }, spec: { containers: [{ name: "a", image: "dev.local/a" }] } };
      const spec = { replicas: 0, selector: { matchLabels: labels }, template };
      const created = await api.create(Deployment, { metadata: { namespace, name: "a" }, spec });
      // A real controller writes to it too, so the comparison is with whichever version the write was made on.
      const generationsMadeBy = async (metadata) => {
        const before = await api.get(Deployment, namespace, created.metadata.name);
        const after = await api.update(Deployment, withMetadata(before, metadata), { dryRun: true });
        return after.metadata.generation - before.metadata.generation;
      };
      await expect.poll(() => generationsMadeBy({ labels }), patiently).toBe(0);
      await expect.poll(() => generationsMadeBy({ annotations: labels }), patiently).toBe(1);
    });

    test("an update leaves the status alone, and a status update everything else", async () => {
      const other = { ...withMetadata(await create("a"), { labels: { a: "b" } }), spec: specOf("two") };
      const reported = await api.updateStatus(Route, { ...other, status: { url: "http://a" } });
      expect(reported).toMatchObject({ spec: specOf("one"), status: { url: "http://a" } });
      expect(reported.metadata.labels).toBeUndefined();
      expect(await api.update(Route, { ...reported, status: { url: "http://b" } })).toEqual(reported);
    });
  });

  describe("dry runs", () => {
    test("a create is answered but not stored, and meets a taken name", async () => {
      expect(await api.create(Route, draft("a"), { dryRun: true })).toMatchObject(draft("a", { generation: 1 }));
      expect(await get("a")).toBeUndefined();
      await create("a");
      await expect(api.create(Route, draft("a"), { dryRun: true })).rejects.toMatchObject({ reason: "AlreadyExists" });
    });

    test("an update shows the next generation under the same version", async () => {
      const created = await create("a");
      const wanted = { ...created, spec: specOf("two") };
      expect(await api.update(Route, wanted, { dryRun: true })).toEqual(withMetadata(wanted, { generation: 2 }));
      expect(await get("a")).toEqual(created);
    });
  });

  describe("finalizers", () => {
    async function terminating(name) {
      await api.delete(Route, await create(name, HELD));
      return get(name);
    }

    test("a delete marks the object once, with a new generation, and its name stays taken", async () => {
      const marked = await terminating("a");
      expect(marked.metadata).toMatchObject({ deletionTimestamp: expect.stringMatching(/Z$/), generation: 2 });
      await api.delete(Route, marked);
      expect(await get("a")).toEqual(marked);
      await expect(create("a")).rejects.toMatchObject({ reason: "AlreadyExists" });
    });

    test("an update cannot take the mark off, nor add a finalizer", async () => {
      const marked = await terminating("a");
      expect(await api.update(Route, withMetadata(marked, { deletionTimestamp: undefined }))).toEqual(marked);
      const finalizers = [...HELD.finalizers, "example.com/more"];
      await expect(api.update(Route, withMetadata(marked, { finalizers }))).rejects.toMatchObject(INVALID);
    });

    test("the object goes with its last finalizer", async () => {
      await api.update(Route, withMetadata(await terminating("a"), { finalizers: [] }));
      expect(await get("a")).toBeUndefined();
    });
  });

  describe("garbage collection", () => {
    test("children and grandchildren follow their owner, and others stay", async () => {
      const owner = await create("owner");
      await create("grandchild", ownedBy(await create("child", ownedBy(owner))));
      await create("other");
      await api.delete(Route, owner);
      await untilOnly("other");
    });

    test("a child that is made or adopted for an owner that has gone goes too, though the name is back", async () => {
      const owner = await create("owner");
      await api.delete(Route, owner);
      await create("owner");
      await create("made", ownedBy(owner));
      await api.update(Route, withMetadata(await create("adopted"), ownedBy(owner)));
      await untilOnly("owner");
    });

    test("a child stays until its last owner has gone", async () => {
      const [first, second] = [await create("first"), await create("second")];
      await create("child", ownedBy(first, second));
      await api.delete(Route, first);
      await expect.poll(async () => (await get("child"))?.metadata, patiently).toMatchObject(ownedBy(second));
      await api.delete(Route, second);
      await untilOnly();
    });

    test("a child's finalizer holds it, but not its owner", async () => {
      const owner = await create("owner");
      await create("child", { ...ownedBy(owner), ...HELD });
      await api.delete(Route, owner);
      await expect.poll(async () => (await get("child")).metadata.deletionTimestamp, patiently).toBeDefined();
      expect(await names()).toEqual(["child"]);
    });
  });

  test("a list is in order of name, and has what matches every label in the namespace, or in all", async () => {
    const labels = { run: namespace, tier: "web" };
    await create("c", { labels });
    await create("a", { labels: { ...labels, more: "" } });
    await create("b", { labels: { ...labels, tier: "db" } });
    await create("d");
    await create("e", { labels, namespace: await newNamespace() });
    expect(await names()).toEqual(["a", "b", "c", "d"]);
    expect(await names(labels)).toEqual(["a", "c"]);
    expect(await names({ more: "" })).toEqual(["a"]);
    expect(await api.list(Route, undefined, labels)).toHaveLength(3);
  });

  describe("watches", () => {
    const scopeOf = (more = {}) => ({ kind: Route, namespace, ...more });
    const now = async () => (await api.listScope(scopeOf())).resourceVersion;
    const summary = (events) => events.map(({ type, object }) => `${type} ${object.metadata.name}`);

    /** The events up to the creation of an object named `last`. */
    async function eventsSince(version, scope = scopeOf()) {
      const stopping = new AbortController();
      onTestFinished(() => stopping.abort());
      const events = [];
      for await (const event of api.watchScope(scope, version, stopping.signal)) {
        if (event.object.metadata.name === "last") return events;
        if (event.type !== "BOOKMARK") events.push(event);
      }
      throw new Error("The watch ended early.");
    }

    test("each change after a list comes once and in order, and a watch resumes from any of them", async () => {
      await create("before");
      const version = await now();
      const live = eventsSince(version);
      const changed = await api.update(Route, { ...(await create("a")), spec: specOf("two") });
      await api.update(Route, changed);
      await api.create(Route, draft("dry"), { dryRun: true });
      await create("elsewhere", { namespace: await newNamespace() });
      await api.delete(Route, changed);
      await create("last");
      const events = await live;
      expect(summary(events)).toEqual(["ADDED a", "MODIFIED a", "DELETED a"]);
      for (const [index, { object }] of events.entries())
        expect(await eventsSince(object.metadata.resourceVersion)).toEqual(events.slice(index + 1));
    });

    test("only metadata comes, unless whole objects are asked for", async () => {
      const version = await now();
      await create("a");
      await create("last");
      for (const [scope, spec] of [[scopeOf()], [scopeOf({ whole: true }), specOf("one")]]) {
        expect((await eventsSince(version, scope))[0].object.spec).toEqual(spec);
        expect((await api.listScope(scope)).items[0].spec).toEqual(spec);
      }
    });

    test("a finalized object is modified, and then deleted", async () => {
      const version = await now();
      await api.delete(Route, await create("a", HELD));
      await api.update(Route, withMetadata(await get("a"), { finalizers: [] }));
      await create("last");
      expect(summary(await eventsSince(version))).toEqual(["ADDED a", "MODIFIED a", "DELETED a"]);
    });

    test("gaining the watched label is an addition, and losing it a deletion that still shows it", async () => {
      const [version, labels] = [await now(), { watched: "yes" }];
      const labelled = await api.update(Route, withMetadata(await create("a"), { labels }));
      await api.update(Route, withMetadata(labelled, { labels: {} }));
      await create("last", { labels });
      const events = await eventsSince(version, scopeOf({ label: "watched" }));
      expect(summary(events)).toEqual(["ADDED a", "DELETED a"]);
      expect(events[1].object.metadata.labels).toEqual(labels);
    });

    test("a version that is too old is a 410, and a new list gives one that works", async () => {
      const expired = await subject().expiredVersion();
      await expect(eventsSince(expired)).rejects.toMatchObject({ code: 410, reason: "Expired" });
      const version = await now();
      await create("a");
      await create("last");
      expect(summary(await eventsSince(version))).toEqual(["ADDED a"]);
    });
  });
}
