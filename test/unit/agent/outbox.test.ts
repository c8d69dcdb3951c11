import { expect, onTestFinished, test, vi } from "vitest";
import { Outbox } from "../../../infra/runtime/outbox.ts";
import { messageFor } from "../../../shared/events/message.ts";
import { recordedLog } from "../../support/recorded-log.ts";

const key = (name, extra = {}) => ({
  message: messageFor("main", { kind: "route", namespace: "ns", name }, "test"),
  ...extra,
});
const until = (assertion) => vi.waitFor(assertion, { timeout: 30_000, interval: 5 });

function outboxTo(pubsub, capacity = undefined) {
  const [sent, log] = [[], recordedLog()];
  const send = async (messages) => {
    await pubsub();
    sent.push(...messages.map(({ name }) => name));
  };
  const outbox = new Outbox({ cluster: "main", send, log, capacity });
  onTestFinished(async () => void (await outbox.drain(0)));
  return { outbox, sent, log };
}

test("repeats of a key are sent once", async () => {
  const { outbox, sent } = outboxTo(() => {});
  await outbox.publish([key("a"), key("b"), key("a")]);
  await until(() => expect(sent).toEqual(["a", "b"]));
});

test("a key that comes again while it is being sent is sent again", async () => {
  const pubsub = vi.fn().mockImplementationOnce(() => outbox.publish([key("a")]));
  const { outbox, sent } = outboxTo(pubsub);
  await outbox.publish([key("a")]);
  await until(() => expect(sent).toEqual(["a", "a"]));
});

test("through an outage it holds a bounded set, and a sweep stands for the rest", async () => {
  let down = true;
  const { outbox, sent, log } = outboxTo(() => (down ? Promise.reject(new Error("no route")) : undefined), 3);
  await outbox.publish(Array.from({ length: 100 }, (_, index) => key(`k${index}`)));
  await until(() => expect(outbox.counts.failures).toBeGreaterThan(1));
  expect([outbox.size, outbox.counts.overflowed]).toEqual([4, 97]);

  down = false;
  await until(() => expect(sent).toEqual(["k0", "k1", "k2", "everything"]));
  expect(log.lines).toEqual(["warn: holding keys until they can be sent: no route"]);
});

test("a topic that refuses does not have the others' keys sent again", async () => {
  const sent = [];
  const send = async ([{ kind, name }]) => (kind === "route" ? sent.push(name) : Promise.reject(new Error("denied")));
  const outbox = new Outbox({ cluster: "main", send, log: recordedLog() });
  await outbox.publish([key("a"), { message: { ...key("b").message, kind: "service" } }]);
  await until(() => expect(outbox.counts.failures).toBeGreaterThan(1));
  expect([await outbox.drain(0), sent]).toEqual([1, ["a"]]);
});

test("background work becomes one sweep", async () => {
  const { outbox, sent } = outboxTo(() => {});
  await outbox.publish([key("a", { background: true }), key("b", { background: true })]);
  expect(await outbox.drain(30_000)).toBe(0);
  expect(sent).toEqual(["everything"]);
});

test("draining sends delayed keys at once", async () => {
  const { outbox, sent } = outboxTo(() => {});
  await outbox.publish([key("later", { delayMs: 3_600_000 })]);
  expect([await outbox.drain(30_000), sent]).toEqual([0, ["later"]]);
});

test("draining gives up at its deadline, and says how much is left", async () => {
  const { outbox } = outboxTo(() => Promise.reject(new Error("down")));
  await outbox.publish([key("a"), key("b")]);
  expect(await outbox.drain(20)).toBe(2);
});
