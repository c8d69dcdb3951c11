import { once } from "node:events";
import { expect, test } from "vitest";
import { Reflector } from "../../../infra/kubernetes/reflector.ts";
import { Route } from "../../../shared/api/serving.ts";
import { ApiError } from "../../../shared/util/errors.ts";
import { recordedLog } from "../../support/recorded-log.ts";

const object = (name, resourceVersion, more = {}) => ({ metadata: { name, uid: name, resourceVersion, ...more } });
const event = (type, ...rest) => ({ type, object: object(...rest) });
const listing = (resourceVersion, ...items) => ({ items, resourceVersion });
const label = (seen) => (seen ? `${seen.metadata.uid}@${seen.metadata.resourceVersion}` : "none");
const expired = new ApiError(410, "Expired", "too old");

/** Follows a source that gives these lists and watches in turn, errors included. Stops at the watch after the last. */
async function follow({ lists, watches, onChange = () => {}, remembers = undefined, optional = false }) {
  const [calls, changes, log, stopping] = [[], [], recordedLog(), new AbortController()];
  const unlessError = (step) => (step instanceof Error ? Promise.reject(step) : step);
  const source = {
    async listScope() {
      calls.push("list");
      return unlessError(lists.shift());
    },
    async *watchScope(_scope, resourceVersion, signal) {
      calls.push(`watch ${resourceVersion}`);
      if (watches.length === 0) stopping.abort();
      signal.throwIfAborted();
      for (const step of watches.shift()) yield unlessError(step);
    },
  };
  const record = async (change, existing) => {
    await onChange(change);
    changes.push(existing ? `found ${label(change.after)}` : `${label(change.before)} > ${label(change.after)}`);
  };
  await new Reflector(source, { kind: Route, optional }, { log, signal: stopping.signal, remembers, onChange: record })
    .stopped;
  return { calls, changes, logged: log.lines };
}

/** An `onChange` that fails the first time that it meets `name`. */
function failingOnceAt(name) {
  let failed = false;
  return ({ before, after }) => {
    if (failed || (after ?? before).metadata.name !== name) return;
    failed = true;
    throw new Error("queue down");
  };
}

test("what exists is reported first, then each change with the version before it", async () => {
  const watches = [[event("ADDED", "b", "6"), event("MODIFIED", "a", "7"), event("DELETED", "b", "8")]];
  expect(await follow({ lists: [listing("5", object("a", "1"))], watches })).toEqual({
    calls: ["list", "watch 5", "watch 8"],
    changes: ["found a@1", "none > b@6", "a@1 > a@7", "b@8 > none"],
    logged: [],
  });
});

test("a bookmark moves the place to resume from, and is no change", async () => {
  const watches = [[{ type: "BOOKMARK", object: { metadata: { name: "", resourceVersion: "40" } } }], []];
  expect(await follow({ lists: [listing("5")], watches })).toEqual({
    calls: ["list", "watch 5", "watch 40", "watch 40"],
    changes: [],
    logged: [],
  });
});

test("after a 410 a new list finds what was created, changed, deleted and replaced meanwhile", async () => {
  const lists = [
    listing("5", object("same", "1"), object("edited", "2"), object("gone", "3"), object("replaced", "4")),
    listing(
      "20",
      object("same", "1"),
      object("edited", "11"),
      object("replaced", "12", { uid: "again" }),
      object("new", "13"),
    ),
  ];
  const { calls, changes, logged } = await follow({ lists, watches: [[expired]] });
  expect(calls).toEqual(["list", "watch 5", "list", "watch 20"]);
  expect(changes.slice(4)).toEqual([
    "gone@3 > none",
    "replaced@4 > none",
    "edited@2 > edited@11",
    "none > again@12",
    "none > new@13",
  ]);
  expect(logged).toEqual([]);
});

test("a cluster that has gone back in time is listed again", async () => {
  const watches = [[new ApiError(504, "ResourceVersionTooLarge", "too large")]];
  expect((await follow({ lists: [listing("900"), listing("7")], watches })).calls).toEqual([
    "list",
    "watch 900",
    "list",
    "watch 7",
  ]);
});

test("a lost connection resumes without a list, and a failure that repeats is logged once", async () => {
  const cut = new Error("cut");
  expect(await follow({ lists: [listing("5")], watches: [[event("ADDED", "a", "6"), cut], [cut]] })).toEqual({
    calls: ["list", "watch 5", "watch 6", "watch 6"],
    changes: ["none > a@6"],
    logged: ["warn: watch interrupted, and will resume: cut"],
  });
});

test("a first list that fails is tried until it works", async () => {
  const lists = [new Error("no CRD"), new Error("no CRD"), listing("5", object("a", "1"))];
  expect(await follow({ lists, watches: [] })).toEqual({
    calls: ["list", "list", "list", "watch 5"],
    changes: ["found a@1"],
    logged: ["warn: watch interrupted, and will resume: no CRD"],
  });
});

test("a change that could not be passed on is replayed, with the same version before it", async () => {
  const watches = [[event("ADDED", "b", "7"), event("MODIFIED", "a", "8")], [event("MODIFIED", "a", "8")]];
  const fail = failingOnceAt("a");
  const onChange = (change) => change.after.metadata.resourceVersion === "8" && fail(change);
  expect(await follow({ lists: [listing("5", object("a", "1"))], watches, onChange })).toMatchObject({
    calls: ["list", "watch 5", "watch 7", "watch 8"],
    changes: ["found a@1", "none > b@7", "a@1 > a@8"],
  });
});

test("a list that was passed on in part is finished by the next", async () => {
  const all = listing("5", object("a", "1"), object("b", "2"));
  expect((await follow({ lists: [all, all], watches: [], onChange: failingOnceAt("b") })).changes).toEqual([
    "found a@1",
    "found b@2",
  ]);
});

test("a change to an object that was not remembered is still not a creation", async () => {
  const { changes } = await follow({
    lists: [listing("5", object("a", "1"))],
    watches: [[event("MODIFIED", "a", "6")]],
    remembers: () => false,
  });
  expect(changes).toEqual(["found a@1", "a@6 > a@6"]);
});

test("stopping ends a quiet watch without a warning", async () => {
  const [log, stopping] = [recordedLog(), new AbortController()];
  const source = {
    listScope: async () => listing("5"),
    async *watchScope(_scope, _resourceVersion, signal) {
      queueMicrotask(() => stopping.abort());
      yield await once(new EventTarget(), "never", { signal });
    },
  };
  await new Reflector(source, { kind: Route }, { log, signal: stopping.signal, onChange() {} }).stopped;
  expect(log.lines).toEqual([]);
});

const unserved = new ApiError(404, "ResourceMissing", "no such kind");

test("an optional kind is followed in silence as its CRD comes and goes", async () => {
  const lists = [unserved, unserved, listing("5", object("a", "1")), unserved, listing("9")];
  expect(await follow({ lists, watches: [[unserved]], optional: true })).toEqual({
    calls: ["list", "list", "list", "watch 5", "list", "list", "watch 9"],
    changes: ["found a@1", "a@1 > none"],
    logged: [],
  });
});

test.for([
  ["a missing kind that is not optional", unserved, false],
  ["another failure of an optional kind", new ApiError(403, "Forbidden", "denied"), true],
])("%s is reported", async ([, error, optional]) => {
  expect((await follow({ lists: [error, error, listing("5")], watches: [], optional })).logged).toHaveLength(1);
});
