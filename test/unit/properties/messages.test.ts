import fc from "fast-check";
import { expect, test } from "vitest";
import { Reply, receive } from "../../../infra/runtime/queue/push.ts";
import { standalone } from "../../../shared/config/profile.ts";
import { messageFor } from "../../../shared/events/message.ts";
import { dispatch } from "../../../shared/reconcile/dispatch.ts";
import { recordedLog } from "../../support/recorded-log.ts";
import { damaged, forAll } from "./seeded.ts";

const messages = fc
  .tuple(
    fc.stringMatching(/^[a-z0-9]{1,63}$/),
    fc.stringMatching(/^[a-z0-9][a-z0-9.-]{0,252}$/),
    fc.string({ unit: "grapheme" }),
    fc.stringMatching(/^[0-9a-f]{32}$/),
  )
  .map(([namespace, name, cause, trace]) => messageFor("main", { kind: "route", namespace, name }, cause, trace));
const pushed = (payload) => ({ message: { data: Buffer.from(JSON.stringify(payload)).toString("base64") } });

async function deliver(body) {
  const [queue, passes] = [new Reply(), []];
  const clusters = new Map([["main", { profile: standalone }]]);
  const host = { clusters, queue, log: recordedLog(), now: () => 0, random: () => 0 };
  const target = { name: "route", permissions: [], run: async (_pass, message) => void passes.push(message) };
  await receive(body, host, (payload) => dispatch(host, target, payload));
  return { passes, deadLetters: queue.deadLetters };
}

test("a message that knap makes arrives as it was, bare or pushed, and with fields from a later release", () =>
  forAll(fc.tuple(messages, fc.jsonValue({ maxDepth: 1 })), async ([message, later]) => {
    for (const body of [message, pushed(message), pushed({ ...message, later })])
      expect(await deliver(body)).toEqual({ passes: [message], deadLetters: [] });
  }));

test("any body makes one pass over a name that is safe in a path, or else one dead letter", () => {
  const broken = damaged(messages);
  return forAll(fc.oneof(broken, broken.map(pushed), damaged(messages.map(pushed))), async (body) => {
    const { passes, deadLetters } = await deliver(body);
    expect([...passes, ...deadLetters]).toHaveLength(1);
    for (const { namespace, name } of passes) {
      const path = `/${namespace}/${name}`;
      expect(new URL(path, "http://localhost").pathname.split("/")).toEqual(["", namespace, name]);
    }
  });
});
