import { expect, onTestFinished, test, vi } from "vitest";
import { catalog } from "../../../functions/catalog.ts";
import { MemoryCluster } from "../../../infra/fakes/memory/cluster.ts";
import { GoogleLetters } from "../../../infra/google/dead-letter-store.ts";
import { replicaPermissions } from "../../../infra/hosts/agent/replica.ts";
import { policyRules } from "../../../infra/install/rbac.ts";
import { uninstall } from "../../../infra/install/uninstall.ts";
import { ClusterLetters } from "../../../infra/runtime/dead-letters/cluster-store.ts";
import { LetterKeeper } from "../../../infra/runtime/dead-letters/keeper.ts";
import { matches, messageIn } from "../../../infra/runtime/dead-letters/letter.ts";
import { DEAD_LETTERS_METADATA } from "../../../infra/runtime/dead-letters/record.ts";
import { ConfigMap } from "../../../shared/api/kubernetes.ts";
import { insideAgent, outsideAgent, standalone } from "../../../shared/config/profile.ts";
import { messageFor } from "../../../shared/events/message.ts";
import { startEmbedded } from "../../support/hosts.ts";
import { patiently } from "../../support/processes.ts";
import { recordedLog } from "../../support/recorded-log.ts";

const message = (name, kind = "route") => ({
  ...messageFor("main", { kind, namespace: "ns", name }, "x"),
  attempt: 14,
});
const letter = (payload, error = "failed") => ({ payload, error });

function keeperIn(api, profile = standalone) {
  const [log, published] = [recordedLog(), []];
  const queue = { publish: async (deliveries) => void published.push(...deliveries.map((each) => each.message)) };
  const keeper = new LetterKeeper({ cluster: "main", api, profile, queue, log });
  const keep = (...letters) => {
    for (const each of letters) keeper.keep(each);
    keeper.sync();
    return keeper.idle();
  };
  return { keep, log, published, store: new ClusterLetters(api, 0) };
}

test("a running host keeps a letter in the cluster, and takes it back when asked", async () => {
  const [api, run] = [new MemoryCluster(), vi.fn().mockRejectedValueOnce(new Error("broken"))];
  const functions = { route: { name: "route", permissions: [], run } };
  const host = await startEmbedded({ cluster: "main", api, profile: standalone, functions, log: recordedLog() });
  onTestFinished(host.stop);
  const store = new ClusterLetters(api, patiently.timeout);
  await host.queue.publish([{ message: message("a") }]);
  await expect.poll(() => store.read(), patiently).toMatchObject([{ error: "failed 15 times: broken" }]);

  expect(await store.replay(await store.read())).toMatchObject([{ outcome: "replayed" }]);
  await host.queue.idle();
  expect(run.mock.calls.map(([, { attempt, cause }]) => `${attempt} ${cause}`)).toEqual(["14 x", "0 replayed"]);
  expect(await store.read()).toEqual([]);
});

test("a request waits for the queue that runs its function, or that gave up on its sweep", async () => {
  const api = new MemoryCluster();
  const [main, agent] = [keeperIn(api, outsideAgent(standalone)), keeperIn(api, insideAgent(standalone))];
  await Promise.all([
    main.keep(letter(message("a"))),
    agent.keep(letter(message("b", "pod-autoscaler")), letter(message("everything", "sweep"))),
  ]);
  const receipts = await main.store.replay(await main.store.read());
  expect(receipts.map(({ outcome }) => outcome)).toEqual(Array(3).fill("requested"));
  await main.keep();
  await agent.keep();
  const names = ({ published }) => published.map(({ name }) => name);
  expect([names(main), names(agent), await main.store.read()]).toEqual([["a"], ["b", "everything"], []]);
});

test("a key has one letter, and the newest 200 are kept", async () => {
  const { keep, store } = keeperIn(new MemoryCluster());
  await keep(...Array.from({ length: 150 }, (_, index) => letter(message(`a${index}`))));
  await keep(...Array.from({ length: 60 }, (_, index) => letter(message(`b${index}`))), letter(message("b0"), "again"));
  const letters = await store.read();
  expect([letters.length, letters[0].payload.name, letters.at(-1).error]).toEqual([200, "a10", "again"]);
});

test("huge letters still fit a ConfigMap", async () => {
  const api = new MemoryCluster();
  const { keep, store } = keeperIn(api);
  await keep(...Array(200).fill(letter("語".repeat(5000), "\u0001".repeat(5000))));
  expect((await store.read()).length).toBeGreaterThan(10);
  expect(Buffer.byteLength(api.peekAll(ConfigMap)[0].data["letters.json"])).toBeLessThan(600 * 1024);
});

test("a letter that could not be written is written later", async () => {
  const api = new MemoryCluster();
  const { keep, store, log } = keeperIn(api);
  vi.spyOn(api, "create").mockRejectedValueOnce(new Error("away"));
  await keep(letter(message("a")));
  expect([log.lines, await store.read()]).toEqual([["warn: cannot keep dead letters in the cluster: away"], []]);
  await keep();
  expect(await store.read()).toHaveLength(1);
});

test("a later version's record is neither read nor overwritten", async () => {
  const [api, data] = [new MemoryCluster(), { "letters.json": '{"version": 2, "letters": []}' }];
  api.seed(ConfigMap, { metadata: DEAD_LETTERS_METADATA, data });
  const { keep, store } = keeperIn(api);
  await keep(letter(message("a")));
  await expect(store.read()).rejects.toThrow("from a later knap");
  expect(api.peekAll(ConfigMap)[0].data).toEqual(data);
});

test("letters go when discarded, after seven days, and at uninstall", async () => {
  const api = new MemoryCluster();
  const { keep, store } = keeperIn(api);
  await keep(letter("junk"), letter(message("a")));
  await store.discard((await store.read()).slice(0, 1));
  expect(await store.read()).toMatchObject([{ payload: { name: "a" } }]);
  const clock = vi.spyOn(Date, "now").mockReturnValue(Date.now() + 8 * 86_400_000);
  expect(await store.read()).toEqual([]);
  clock.mockRestore();
  await uninstall(api, false, () => {});
  expect(api.peekAll(ConfigMap)).toEqual([]);
});

test("the agent may change no other ConfigMap", () => {
  const rules = policyRules(replicaPermissions(standalone, catalog.functions));
  expect(rules.filter(({ resources }) => resources[0] === "configmaps")).toEqual([
    { apiGroups: [""], resources: ["configmaps"], verbs: ["get", "list", "watch"] },
    { apiGroups: [""], resources: ["configmaps"], resourceNames: ["knap-dead-letters"], verbs: ["get", "update"] },
  ]);
});

test.for([
  ["no message", letter(null)],
  ["a path for a cluster", letter({ ...message("a"), cluster: "x/../../other" })],
  ["a kind that is no function", letter(message("a", "heartbeat"))],
  ["no namespace", letter({ ...message("a"), namespace: "" })],
  ["another cluster's name", letter(message("a"), 'a message on the topic of cluster "east" speaks for another')],
])("a letter with %s is malformed", ([, malformed]) => {
  expect(messageIn(malformed)).toBeUndefined();
});

test.for([
  [{}, ["1", "2", "3"]],
  [{ cluster: "east" }, ["2"]],
  [{ kind: "route" }, ["1"]],
  [{ key: "service/ns/b" }, ["2"]],
  [{ namespace: "ns", ids: ["2", "3"] }, ["2"]],
  [{ malformed: true }, ["3"]],
])("the filter %j takes %j", ([filter, expected]) => {
  const payloads = [message("a"), { ...message("b", "service"), cluster: "east" }, "junk"];
  const letters = payloads.map((payload, index) => ({ id: String(index + 1), ...letter(payload) }));
  expect(letters.filter((each) => matches(each, filter)).map(({ id }) => id)).toEqual(expected);
});

test.for(["knap_dead-letter", "projects/p/subscriptions/knap_main_route", "projects/../subscriptions/k_dead-letter"])(
  "%s is refused as the subscription",
  (name) => expect(() => new GoogleLetters(name, { note() {} })).toThrow("dead_letter_subscription"),
);
