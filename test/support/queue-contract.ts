import { expect, test, vi } from "vitest";
import { MemoryCluster } from "../../infra/fakes/memory/cluster.ts";
import { standalone } from "../../shared/config/profile.ts";
import { messageFor } from "../../shared/events/message.ts";
import { dispatch } from "../../shared/reconcile/dispatch.ts";
import { recordedLog } from "./recorded-log.ts";

export const CONTRACT = { cluster: "main", kinds: ["route", "revision"] };

const until = (assertion) => vi.waitFor(assertion, { timeout: 60_000, interval: 20 });
const message = (name, kind = "route") => messageFor(CONTRACT.cluster, { kind, namespace: "ns", name }, "test");

/**
 * What every queue promises. `open(deliver)` makes one for a test, and gives `{ queue, deadLetters() }`.
 * It calls `deliver(kind, payload)` for each message, and a rejection is a failed delivery.
 */
export function queueContract(open) {
  async function start(pass = (_pass, _key) => {}, beforeDelivery = () => {}) {
    const passes = [];
    const clusters = new Map([[CONTRACT.cluster, { api: new MemoryCluster(), profile: standalone }]]);
    const { queue, deadLetters } = await open(async (name, payload) => {
      beforeDelivery();
      const run = async (context, key) => {
        passes.push({ ...key, function: name, at: Date.now() });
        pass(context, key);
      };
      const host = { clusters, queue, log: recordedLog(), now: Date.now, random: Math.random };
      await dispatch(host, { name, permissions: [], run }, payload);
    });
    return { queue, passes, deadLetters, names: () => passes.map(({ name }) => name) };
  }

  test("a message reaches its own kind's function, whole", async () => {
    const { queue, passes } = await start();
    const sent = { ...message("app", "revision"), trace: "a".repeat(32) };
    await queue.publish([{ message: sent }]);
    await until(() => expect(passes).toMatchObject([{ ...sent, function: "revision" }]));
  });

  test("every key of a burst arrives, live or background", async () => {
    const { queue, names } = await start();
    const sent = Array.from({ length: 50 }, (_, index) => `app-${index}`);
    await queue.publish(sent.map((name, index) => ({ message: message(name), background: index % 2 === 0 })));
    await until(() => expect(new Set(names())).toEqual(new Set(sent)));
  });

  test("a timer that is asked for three times fires once, and not before its time", async () => {
    const { queue, passes, names } = await start();
    const due = Math.ceil(Date.now() / 1000) * 1000 + 2000;
    for (let ask = 0; ask < 3; ask++) await queue.publish([{ message: message("timer"), delayMs: due - Date.now() }]);
    await queue.publish([{ message: message("afterwards"), delayMs: due + 2000 - Date.now() }]);
    await until(() => expect(names().toSorted()).toEqual(["afterwards", "timer"]));
    // Node's timers may round a millisecond or so down.
    expect(passes.find(({ name }) => name === "timer").at).toBeGreaterThan(due - 50);
  });

  test("a failed pass comes again as the next attempt, until it succeeds", async () => {
    const { queue, passes } = await start((_pass, { attempt }) => {
      if (attempt < 3) throw new Error("not yet");
    });
    await queue.publish([{ message: message("app") }]);
    await until(() => expect(passes.map(({ attempt }) => attempt)).toEqual([0, 1, 2, 3]));
  });

  test("a key's last failure is kept as a dead letter, and other keys go on", async () => {
    const { queue, names, deadLetters } = await start((_pass, { name }) => {
      if (name === "broken") throw new Error("always");
    });
    await queue.publish([{ message: { ...message("broken"), attempt: 14 } }, { message: message("fine") }]);
    await until(async () =>
      expect(await deadLetters()).toMatchObject([{ payload: { name: "broken" }, error: "failed 15 times: always" }]),
    );
    await until(() => expect(names()).toContain("fine"));
  });

  test("a message that did not reach its function is delivered again", async () => {
    const unreachable = vi.fn().mockImplementationOnce(() => {
      throw new Error("the function is down");
    });
    const { queue, names } = await start(undefined, unreachable);
    await queue.publish([{ message: message("app") }]);
    await until(() => expect(names()).toEqual(["app"]));
    expect(unreachable).toHaveBeenCalledTimes(2);
  });

  test("a key that a pass wakes arrives, with the same trace", async () => {
    const woken = { kind: "revision", namespace: "ns", name: "woken" };
    const { queue, passes } = await start((pass, { name }) => name === "app" && pass.wake(woken, { background: true }));
    await queue.publish([{ message: message("app") }]);
    await until(() => expect(passes).toMatchObject([{ name: "app" }, { ...woken, trace: passes[0]?.trace }]));
  });
}
