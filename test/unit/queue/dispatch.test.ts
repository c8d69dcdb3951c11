import { expect, test, vi } from "vitest";
import { MemoryCluster } from "../../../infra/fakes/memory/cluster.ts";
import { Reply } from "../../../infra/runtime/queue/push.ts";
import { standalone } from "../../../shared/config/profile.ts";
import { retryDelayMs } from "../../../shared/events/retry.ts";
import { dispatch } from "../../../shared/reconcile/dispatch.ts";
import { ApiError, UnusableMessage } from "../../../shared/util/errors.ts";
import { recordedLog } from "../../support/recorded-log.ts";

const NOW = 1_000_000;
const TRACE = "0123456789abcdef0123456789abcdef";
const MESSAGE = {
  version: 1,
  cluster: "main",
  kind: "route",
  namespace: "ns",
  name: "app",
  cause: "test",
  attempt: 0,
  trace: TRACE,
};

async function deliver(payload, body = () => {}, { name = "route", queue = new Reply() } = {}) {
  const [log, run] = [recordedLog(), vi.fn(async (pass) => body(pass))];
  const clusters = new Map([["main", { api: new MemoryCluster(), profile: standalone }]]);
  await dispatch({ clusters, queue, log, now: () => NOW, random: () => 0.5 }, { name, permissions: [], run }, payload);
  return { ...queue, run, logged: log.lines };
}

const failing = (error) => () => Promise.reject(error);

// Queues hold messages like this one across an upgrade. Never edit it.
test("a version 1 message runs one pass over its key, and queues nothing", async () => {
  const text = '{"version":1,"cluster":"main","kind":"route","namespace":"ns","name":"app","addedLater":true}';
  const { run, ...outcome } = await deliver(JSON.parse(text));
  expect(run.mock.calls.map(([, key]) => key)).toMatchObject([{ kind: "route", namespace: "ns", name: "app" }]);
  expect(outcome).toEqual({ deliveries: [], deadLetters: [], logged: ["info: reconciled"] });
});

test.each([
  ["nothing", undefined, "malformed message: body: "],
  ["text", "hello", "malformed message: body: "],
  ["a later version", { ...MESSAGE, version: 2 }, "malformed message: version: "],
  ["an unknown kind", { ...MESSAGE, kind: "widget" }, "malformed message: kind: "],
  ["a path for a name", { ...MESSAGE, name: "../secrets" }, "malformed message: name: "],
  ["an address for a cluster", { ...MESSAGE, cluster: "https://example.com" }, "malformed message: cluster: "],
  ["a negative attempt", { ...MESSAGE, attempt: -1 }, "malformed message: attempt: "],
  ["no namespace", { ...MESSAGE, namespace: "" }, "malformed message: it names no namespace"],
  ["an unknown cluster", { ...MESSAGE, cluster: "other" }, 'unknown cluster "other"; known are main'],
  ["another function's key", { ...MESSAGE, kind: "service" }, "a message for service reached the route function"],
])("a message with %s is logged and set aside, without a pass", async (_name, payload, words) => {
  const { run, ...outcome } = await deliver(payload);
  expect(run).not.toHaveBeenCalled();
  expect(outcome).toEqual({
    deliveries: [],
    deadLetters: [{ payload, error: expect.stringContaining(words) }],
    logged: [expect.stringContaining(`error: set aside: ${words}`)],
  });
});

test("a sweep needs no namespace", async () => {
  const { run } = await deliver({ ...MESSAGE, kind: "sweep", namespace: "" }, undefined, { name: "sweep" });
  expect(run).toHaveBeenCalledOnce();
});

test("a message that its function cannot use is not tried again", async () => {
  expect(await deliver(MESSAGE, failing(new UnusableMessage("no such sweep")))).toMatchObject({
    deliveries: [],
    deadLetters: [{ payload: MESSAGE, error: "malformed message: no such sweep" }],
  });
});

test("a failed pass is queued again, later, as the next attempt", async () => {
  expect(await deliver({ ...MESSAGE, attempt: 3 }, failing(new Error("down")))).toMatchObject({
    deliveries: [{ message: { ...MESSAGE, attempt: 4 }, delayMs: 600 }],
    deadLetters: [],
    logged: ["warn: trying again: down"],
  });
});

test("a message without a trace starts one, which its retries and timers share", async () => {
  const { deliveries } = await deliver({ ...MESSAGE, trace: undefined }, (pass) => {
    pass.wakeAt(NOW + 1000);
    throw new Error("down");
  });
  expect(deliveries.map(({ message }) => message.trace)).toEqual(["8".repeat(32), "8".repeat(32)]);
});

test("a lost race is tried again without a warning", async () => {
  expect(await deliver(MESSAGE, failing(new ApiError(409, "Conflict", "modified")))).toMatchObject({
    deliveries: [{ message: { attempt: 1 }, delayMs: 75 }],
    logged: [],
  });
});

test("the fifteenth failure is the last", async () => {
  expect((await deliver({ ...MESSAGE, attempt: 13 }, failing(new Error("down")))).deliveries).toHaveLength(1);
  expect(await deliver({ ...MESSAGE, attempt: 14 }, failing(new Error("down")))).toMatchObject({
    deliveries: [],
    deadLetters: [{ payload: { attempt: 14 }, error: "failed 15 times: down" }],
  });
});

test.each([
  [1, 50, 100],
  [2, 100, 200],
  [8, 6400, 12_800],
  [13, 150_000, 300_000],
  [5000, 150_000, 300_000],
])("after %d failures the delay is from %d to %d ms", (failures, least, most) => {
  expect([0, 1].map((chance) => retryDelayMs(failures, () => chance))).toEqual([least, most]);
});

test("the earliest timer of a pass becomes a fresh, delayed message", async () => {
  const { deliveries } = await deliver({ ...MESSAGE, attempt: 3 }, (pass) => {
    for (const delay of [9000, 2000, 5000]) pass.wakeAt(NOW + delay);
  });
  expect(deliveries).toEqual([{ message: { ...MESSAGE, cause: "timer" }, delayMs: 2000 }]);
});

test("a timer in the past is due at once", async () => {
  expect((await deliver(MESSAGE, (pass) => pass.wakeAt(NOW - 1))).deliveries).toMatchObject([{ delayMs: 0 }]);
});

test.each([Infinity, Number.NaN])("a timer at %d is never due", async (time) => {
  expect((await deliver(MESSAGE, (pass) => pass.wakeAt(time))).deliveries).toEqual([]);
});

test("the keys that a pass woke are queued even if it then fails", async () => {
  const { deliveries } = await deliver(MESSAGE, (pass) => {
    pass.wake({ kind: "revision", namespace: "ns", name: "app-1" }, { background: true });
    throw new Error("down");
  });
  expect(deliveries).toEqual([
    { message: { ...MESSAGE, attempt: 1 }, delayMs: 75 },
    { message: { ...MESSAGE, kind: "revision", name: "app-1", cause: "route/ns/app" }, background: true },
  ]);
});

test("a queue that fails makes the delivery fail, so that the message comes again", async () => {
  const queue = { publish: failing(new Error("queue down")), setAside: failing(new Error("queue down")) };
  await expect(deliver(MESSAGE, failing(new Error("down")), { queue })).rejects.toThrow("queue down");
  await expect(deliver("malformed", undefined, { queue })).rejects.toThrow("queue down");
});
