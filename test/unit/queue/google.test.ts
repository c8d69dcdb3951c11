// What the Google queue sends. Its behaviour against the emulator is in test/cloud/queue-contract.test.ts.
import { expect, test, vi } from "vitest";
import { GoogleApi, GoogleError } from "../../../infra/google/api.ts";
import { GoogleQueue } from "../../../infra/google/queue.ts";
import { messageFor } from "../../../shared/events/message.ts";

const NOW = Date.parse("2030-01-01T00:00:00Z");
const DAY = 86_400_000;
const NAMES = {
  topic: "topics/{cluster}_{kind}",
  dead_letter_topic: "topics/dead",
  timer_queue: "queues/timers-{cluster}",
  background_queue: "queues/background-{cluster}",
  service_account: "route@example.com",
};

const message = (name, kind = "route") => messageFor("east", { kind, namespace: "ns", name }, "test");
const decode = (data) => JSON.parse(Buffer.from(data, "base64").toString());

function queueAt(now) {
  const google = new GoogleApi("demo", {});
  const call = vi.spyOn(google, "call").mockResolvedValue({});
  return { call, queue: new GoogleQueue(google, NAMES, () => now) };
}

async function taskFor(delivery, now = NOW) {
  const { queue, call } = queueAt(now);
  await queue.publish([delivery]);
  return call.mock.calls[0][2].task;
}

test("live messages go straight to their kind's topic, in batches that Pub/Sub takes", async () => {
  const { queue, call } = queueAt(NOW);
  const routes = Array.from({ length: 501 }, (_, index) => ({ message: message(`r${index}`) }));
  await queue.publish([...routes, { message: message("s", "service") }]);
  expect(call.mock.calls.map(([service, path, body]) => [service, path, body.messages.length])).toEqual([
    ["pubsub", "topics/east_route:publish", 500],
    ["pubsub", "topics/east_route:publish", 1],
    ["pubsub", "topics/east_service:publish", 1],
  ]);
});

test("background messages go ten to a task on the rate-limited queue", async () => {
  const { queue, call } = queueAt(NOW);
  await queue.publish(Array.from({ length: 12 }, (_, index) => ({ message: message(`r${index}`), background: true })));
  expect(
    call.mock.calls.map(([service, path, { task }]) => [service, path, decode(task.httpRequest.body).messages.length]),
  ).toEqual([
    ["cloudtasks", "queues/background-east/tasks", 10],
    ["cloudtasks", "queues/background-east/tasks", 2],
  ]);
});

test("a retry is a task with no name, which publishes with the function's own account", async () => {
  const retry = { ...message("app"), attempt: 2 };
  const task = await taskFor({ message: retry, delayMs: 150 });
  expect(task).toMatchObject({
    name: undefined,
    scheduleTime: "2030-01-01T00:00:00.150Z",
    httpRequest: {
      url: "https://pubsub.googleapis.com/v1/topics/east_route:publish",
      httpMethod: "POST",
      oauthToken: { serviceAccountEmail: "route@example.com" },
    },
  });
  expect(decode(decode(task.httpRequest.body).messages[0].data)).toEqual(retry);
});

test("passes that ask for one timer name one task, which is never early", async () => {
  const first = await taskFor({ message: message("app"), delayMs: 60_000 });
  const later = await taskFor({ message: message("app"), delayMs: 20_000 }, NOW + 40_003);
  expect(first).toMatchObject({
    name: expect.stringMatching(/^queues\/timers-east\/tasks\/[0-9a-f]{16}$/),
    scheduleTime: "2030-01-01T00:01:01.000Z",
  });
  expect(later.name).toBe(first.name);
  expect((await taskFor({ message: message("other"), delayMs: 60_000 })).name).not.toBe(first.name);
});

test("a timer beyond what Cloud Tasks allows fires sooner, at most once a day", async () => {
  const far = { message: message("app"), delayMs: 90 * DAY };
  const [first, later] = [await taskFor(far), await taskFor(far, NOW + DAY / 2)];
  expect([first.scheduleTime, later.name]).toEqual(["2030-01-30T00:00:00.000Z", first.name]);
});

test("a timer that exists is no failure, and any other refusal is", async () => {
  const { queue, call } = queueAt(NOW);
  const timer = [{ message: message("app"), delayMs: 1000 }];
  call.mockRejectedValueOnce(new GoogleError(409, "ALREADY_EXISTS", "exists"));
  await expect(queue.publish(timer)).resolves.toBeUndefined();
  call.mockRejectedValueOnce(new GoogleError(409, "ABORTED", "contention"));
  await expect(queue.publish(timer)).rejects.toThrow("contention");
});
