import { randomUUID } from "node:crypto";
import { beforeAll, expect, test } from "vitest";
import { GoogleApi } from "../../infra/google/api.ts";
import { nameFrom, publish, publishRequest } from "../../infra/google/pubsub.ts";
import { GoogleQueue } from "../../infra/google/queue.ts";
import { unwrap } from "../../infra/runtime/queue/push.ts";
import { messageFor } from "../../shared/events/message.ts";
import { knap } from "../support/cli.ts";
import { reply, serve } from "../support/loopback.ts";
import { CONTRACT, queueContract } from "../support/queue-contract.ts";
import { describeWithEmulator } from "./emulator.ts";
import { startTasksStandIn } from "./stand-ins/tasks.ts";

await describeWithEmulator("the Google queue, on the Pub/Sub emulator and a stand-in for Cloud Tasks", (start) => {
  const cloud = {};
  beforeAll(async () => {
    [cloud.emulator, cloud.tasks] = await Promise.all([start(), startTasksStandIn()]);
    return () => Promise.all([cloud.tasks.stop(), cloud.emulator.stop()]);
  });

  queueContract(async (deliver) => {
    const { emulator, tasks } = cloud;
    const project = `projects/p-${randomUUID().slice(0, 8)}`;
    const names = {
      topic: `${project}/topics/{cluster}_{kind}`,
      dead_letter_topic: `${project}/topics/dead`,
      timer_queue: `${project}/locations/here/queues/timers-{cluster}`,
      background_queue: `${project}/locations/here/queues/background-{cluster}`,
      service_account: "test@example.com",
    };
    const functions = await serve(({ url, body }, response) =>
      deliver(url.slice(1), unwrap(body)).then(
        () => reply(response, 200, {}),
        () => reply(response, 503, {}),
      ),
    );
    const subscribe = async (topic, id, settings) => {
      await emulator.call("PUT", topic, {});
      await emulator.call("PUT", `${project}/subscriptions/${id}`, { topic, ...settings });
    };
    for (const kind of CONTRACT.kinds) {
      await subscribe(nameFrom(names.topic, { ...CONTRACT, kind }), kind, {
        pushConfig: { pushEndpoint: `${functions.url}/${kind}` },
      });
    }
    await subscribe(names.dead_letter_topic, "dead", {});
    for (const queue of [names.timer_queue, names.background_queue]) tasks.createQueue(nameFrom(queue, CONTRACT));

    const google = new GoogleApi("demo", { PUBSUB_EMULATOR_HOST: emulator.host, KNAP_TASKS_EMULATOR_HOST: tasks.host });
    const letters = [];
    const deadLetters = async () => {
      letters.push(...(await emulator.pull(`${project}/subscriptions/dead`)));
      return letters;
    };
    return { queue: new GoogleQueue(google, names), deadLetters };
  });

  test("knap dead-letters lists without consuming, replays what is sound, and discards what it is told to", async () => {
    const { emulator } = cloud;
    const [topic, subscription] = ["topics", "subscriptions"].map(
      (type) => (name) => `projects/dead/${type}/knap_${name}`,
    );
    for (const name of ["dead-letter", "main_route", "east_service"]) {
      await emulator.call("PUT", topic(name), {});
      await emulator.call("PUT", subscription(name), { topic: topic(name) });
    }
    const environment = { PUBSUB_EMULATOR_HOST: emulator.host };
    const message = (cluster, kind, cause = "x") => messageFor(cluster, { kind, namespace: "ns", name: "app" }, cause);
    const failure = (payload) => ({ version: 1, payload: { ...payload, attempt: 14 }, error: "failed 15 times" });
    await publish(new GoogleApi("demo", environment), topic("dead-letter"), [
      failure(message("main", "route")),
      failure(message("gone", "route")),
      failure(message("main_route:publish?", "route")),
      "junk",
    ]);
    // As Pub/Sub moves them: one from its own subscription, and one from another cluster's.
    const attributes = { CloudPubSubDeadLetterSourceSubscription: "knap_east_service" };
    const { messages } = publishRequest([message("east", "service"), message("main", "route")]);
    await emulator.call("POST", `${topic("dead-letter")}:publish`, {
      messages: messages.map((each) => ({ ...each, attributes })),
    });

    async function deadLetters(command, field) {
      const args = ["dead-letters", ...command.split(" "), "--subscription", subscription("dead-letter"), "-o", "json"];
      const { code, stdout } = await knap(args, environment).ended;
      return [
        code,
        ...JSON.parse(stdout)
          .items.map((item) => item[field] ?? "-")
          .sort(),
      ];
    }
    expect(await deadLetters("list", "cluster")).toEqual([0, "-", "-", "-", "east", "gone", "main"]);
    expect(await deadLetters("replay --cluster east", "outcome")).toEqual([0, "replayed"]);
    expect(await emulator.pull(subscription("east_service"))).toEqual([message("east", "service", "replayed")]);
    expect(await deadLetters("replay", "outcome")).toEqual([1, "kept", "kept", "kept", "kept", "replayed"]);
    expect(await emulator.pull(subscription("main_route"))).toEqual([message("main", "route", "replayed")]);
    expect(await deadLetters("discard --malformed", "outcome")).toEqual([0, ...Array(3).fill("discarded")]);
    expect(await emulator.pull(subscription("dead-letter"))).toEqual([failure(message("gone", "route"))]);
  });
});
