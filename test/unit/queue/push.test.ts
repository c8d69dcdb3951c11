import { once } from "node:events";
import { expect, test } from "vitest";
import { push, Reply, unwrap } from "../../../infra/runtime/queue/push.ts";
import { reply, serve } from "../../support/loopback.ts";

const MESSAGE = { version: 1, cluster: "main", kind: "route", namespace: "ns", name: "app", cause: "test", attempt: 0 };

test("a Pub/Sub push is unwrapped, and any other body is the message itself", () => {
  expect(unwrap({ subscription: "s", message: { data: "eyJuYW1lIjoiYXBwIn0=", messageId: "1" } })).toEqual({
    name: "app",
  });
  expect(unwrap(MESSAGE)).toBe(MESSAGE);
  expect(unwrap(undefined)).toBeUndefined();
});

test("data that is not JSON is kept as text, for the dead letter", () => {
  expect(unwrap({ message: { data: "aGVsbG8=" } })).toBe("hello");
});

test("a pushed message reaches the function, and what that replies is queued", async () => {
  const answer = { deliveries: [{ message: MESSAGE, delayMs: 5 }], deadLetters: [{ payload: "x", error: "bad" }] };
  const { url, requests } = await serve((_request, response) => reply(response, 200, answer));
  const queue = new Reply();
  await push(url, MESSAGE, queue);
  expect(unwrap(requests[0].body)).toEqual(MESSAGE);
  expect({ ...queue }).toEqual(answer);
});

test.each([
  [500, 'answered 500: {"ok":true}'],
  [200, "did not answer as a knap function does"],
])("a stranger's answer with status %d fails the delivery", async (status, words) => {
  const { url } = await serve((_request, response) => reply(response, status, { ok: true }));
  await expect(push(url, MESSAGE, new Reply())).rejects.toThrow(`${url} ${words}`);
});

test("a function that is down fails the delivery, with the cause", async () => {
  const { url, server } = await serve(() => {});
  await once(server.close(), "close");
  await expect(push(url, MESSAGE, new Reply())).rejects.toThrow(`Cannot reach ${url}: connect ECONNREFUSED`);
});
