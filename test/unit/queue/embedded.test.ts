import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { EmbeddedQueue } from "../../../infra/runtime/queue/embedded.ts";
import { recordedLog } from "../../support/recorded-log.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const advance = (ms = 0) => vi.advanceTimersByTimeAsync(ms);

function item(name, { cluster = "main", ...options } = {}) {
  return {
    message: { version: 1, cluster, kind: "route", namespace: "ns", name, cause: "test", attempt: 0 },
    ...options,
  };
}

/** A queue whose passes last until `finish` ends the oldest one. */
function heldQueue(concurrency) {
  const [started, running] = [[], []];
  const deliver = ({ name }) => {
    started.push(name);
    return new Promise((resolve) => running.push(resolve));
  };
  const finish = async (count = 1) => {
    for (let n = 0; n < count; n++) {
      running.shift()();
      await advance();
    }
  };
  return { queue: new EmbeddedQueue({ deliver, concurrency, log: recordedLog() }), started, running, finish };
}

function quickQueue(body = async () => {}) {
  const deliver = vi.fn(body);
  return { queue: new EmbeddedQueue({ deliver, log: recordedLog() }), deliver };
}

test("messages that wait for one key become one pass", async () => {
  const { queue, started, finish } = heldQueue(1);
  await queue.publish([item("busy"), item("a"), item("b"), item("a"), item("a")]);
  await finish(3);
  await queue.idle();
  expect(started).toEqual(["busy", "a", "b"]);
});

test("changes during a pass bring one more, which waits for it although there is room", async () => {
  const { queue, started, finish } = heldQueue(4);
  await queue.publish([item("a")]);
  await queue.publish([item("a", { background: true }), item("a"), item("a"), item("b")]);
  await advance();
  expect(started).toEqual(["a", "b"]);
  await finish(3);
  await queue.idle();
  expect(started).toEqual(["a", "b", "a"]);
});

test("the queue is not idle between a pass and its rerun", async () => {
  const { queue, finish } = heldQueue(4);
  await queue.publish([item("a"), item("a")]);
  const idle = vi.fn();
  void queue.idle().then(idle);
  await finish();
  expect(idle).not.toHaveBeenCalled();
  await finish();
  expect(idle).toHaveBeenCalled();
});

test("one name in two clusters is two keys", async () => {
  const { queue, running } = heldQueue(4);
  await queue.publish([item("a"), item("a", { cluster: "other" })]);
  expect(running).toHaveLength(2);
});

test("live work goes first, promotes a waiting key, and is never demoted", async () => {
  const { queue, started, finish } = heldQueue(1);
  const background = (name) => item(name, { background: true });
  await queue.publish([item("busy"), background("swept"), background("promoted"), item("live")]);
  await queue.publish([item("promoted"), background("live")]);
  await finish(4);
  expect(started).toEqual(["busy", "live", "promoted", "swept"]);
});

test.each([[[1000, 5000]], [[5000, 1000]]])("of the timers %j for one key, only the earliest fires", async (delays) => {
  const { queue, deliver } = quickQueue();
  await queue.publish(delays.map((delayMs) => item("a", { delayMs })));
  await advance(999);
  expect(deliver).not.toHaveBeenCalled();
  await advance(1);
  expect(deliver).toHaveBeenCalledOnce();
  expect(vi.getTimerCount()).toBe(0);
});

test("a timer does not hold up a live message, whose pass replaces it, and can be set again", async () => {
  const { queue, deliver } = quickQueue();
  await queue.publish([item("a", { delayMs: 1000 }), item("a")]);
  await advance(1000);
  expect(deliver).toHaveBeenCalledOnce();
  await queue.publish([item("a", { delayMs: 1000 })]);
  await advance(1000);
  expect(deliver).toHaveBeenCalledTimes(2);
});

test("a retry outlasts a live message, so that its count is kept", async () => {
  const { queue, deliver } = quickQueue();
  await queue.publish([{ message: { ...item("a").message, attempt: 3 }, delayMs: 1000 }, item("a")]);
  await advance(1000);
  expect(deliver.mock.calls.map(([{ attempt }]) => attempt)).toEqual([0, 3]);
});

test("work that began earlier goes first, also if its key was already waiting", async () => {
  const { queue, started, finish } = heldQueue(1);
  const earlier = (seconds) => ({ since: Date.now() - seconds * 1000 });
  await queue.publish([item("running"), item("new"), item("late"), item("old", earlier(1)), item("late", earlier(2))]);
  await advance();
  await finish(4);
  expect(started).toEqual(["running", "late", "old", "new"]);
});

test("a delay beyond what setTimeout takes does not fire at once", async () => {
  const { queue, deliver } = quickQueue();
  await queue.publish([item("a", { delayMs: 2 ** 40 })]);
  await advance(86_400_000);
  expect(deliver).not.toHaveBeenCalled();
});

test("a message that did not arrive is sent again after a pause", async () => {
  const { queue, deliver } = quickQueue();
  deliver.mockRejectedValueOnce(new Error("refused"));
  await queue.publish([item("a")]);
  await advance(49);
  expect(deliver).toHaveBeenCalledOnce();
  await vi.runAllTimersAsync();
  expect(deliver.mock.calls.map(([{ attempt }]) => attempt)).toEqual([0, 1]);
  expect(queue.deadLetters).toEqual([]);
});

test("a message that never arrives ends as a dead letter", async () => {
  const { queue, deliver } = quickQueue(() => {
    throw new Error("refused");
  });
  await queue.publish([item("a")]);
  await vi.runAllTimersAsync();
  expect(deliver).toHaveBeenCalledTimes(15);
  expect(queue.deadLetters).toMatchObject([{ payload: { name: "a", attempt: 14 }, error: "refused" }]);
});

test("only the latest thousand dead letters are kept", async () => {
  const { queue } = quickQueue();
  for (let payload = 1; payload <= 1002; payload++) await queue.setAside({ payload, error: "bad" });
  expect([queue.deadLetters.length, queue.deadLetters[0].payload]).toEqual([1000, 3]);
});

test("stopping waits for the running pass, and drops all other work and timers", async () => {
  const { queue, started, finish } = heldQueue(1);
  await queue.publish([item("a"), item("a"), item("b"), item("c", { delayMs: 1000 })]);
  const stopped = vi.fn();
  void queue.stop().then(stopped);
  await queue.publish([item("d"), item("e", { delayMs: 1000 })]);
  await advance();
  expect(stopped).not.toHaveBeenCalled();
  await finish();
  expect(stopped).toHaveBeenCalled();
  expect(started).toEqual(["a"]);
  expect(vi.getTimerCount()).toBe(0);
});
