import { setMaxListeners } from "node:events";
import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { MemoryCluster } from "../../../infra/fakes/memory/cluster.ts";
import { Reply } from "../../../infra/runtime/queue/push.ts";
import { startRelay } from "../../../infra/runtime/relay/relay.ts";
import { Revision, Service } from "../../../shared/api/serving.ts";
import { keyText } from "../../../shared/events/keys.ts";
import { recordedLog } from "../../support/recorded-log.ts";

const metadata = { namespace: "ns", name: "app" };
const until = (check) => vi.waitFor(check, { timeout: 30_000, interval: 5 });

async function relay(source, observe?) {
  const [queue, stopping] = [new Reply(), new AbortController()];
  setMaxListeners(0, stopping.signal);
  const { stopped } = await startRelay({
    cluster: "main",
    source,
    queue,
    observe,
    log: recordedLog(),
    signal: stopping.signal,
  });
  onTestFinished(async () => {
    stopping.abort();
    await stopped;
  });
  return queue;
}

test("what exists at the start is queued behind live work, before the relay is ready", async () => {
  const cluster = new MemoryCluster();
  cluster.seed(Service, { metadata });
  const cause = "services.serving.knative.dev/app found";
  const trace = expect.stringMatching(/^[0-9a-f]{32}$/);
  expect((await relay(cluster)).deliveries).toEqual([
    {
      message: { version: 1, cluster: "main", kind: "service", ...metadata, cause, attempt: 0, trace },
      background: true,
    },
  ]);
});

test("what exists is not queued until every kind is listed, since a later list cannot show a deletion", async () => {
  const cluster = new MemoryCluster();
  cluster.seed(Service, { metadata });
  const [listScope, publish] = [cluster.listScope.bind(cluster), vi.spyOn(Reply.prototype, "publish")];
  let queuedMeanwhile: number;
  vi.spyOn(cluster, "listScope").mockImplementation(async (scope) => {
    if (scope.kind !== Revision) return listScope(scope);
    await nextTurn();
    queuedMeanwhile = publish.mock.calls.length;
    return listScope(scope);
  });
  expect((await relay(cluster)).deliveries).toHaveLength(1);
  expect(queuedMeanwhile).toBe(0);
});

test("each change is a live message that says what happened", async () => {
  const cluster = new MemoryCluster();
  const { deliveries } = await relay(cluster);
  const created = await cluster.create(Service, { metadata });
  await cluster.delete(Service, await cluster.update(Service, { ...created, spec: { traffic: [{ percent: 100 }] } }));
  await until(() => expect(deliveries).toHaveLength(3));
  expect(deliveries.map(({ message, background }) => [message.cause, background])).toEqual([
    ["services.serving.knative.dev/app created", false],
    ["services.serving.knative.dev/app changed", false],
    ["services.serving.knative.dev/app deleted", false],
  ]);
});

test("an observer can tell what exists at the start from what changes", async () => {
  const [cluster, heard] = [new MemoryCluster(), []];
  cluster.seed(Service, { metadata });
  await relay(cluster, (_trigger, { after }, existing) => heard.push([after.metadata.name, existing]));
  await cluster.create(Service, { metadata: { ...metadata, name: "new" } });
  await until(() => expect(heard).toHaveLength(2));
  expect(heard).toEqual([
    ["app", true],
    ["new", false],
  ]);
});

test("the echo of a status write is held, and outlives a queue that is down when its time comes", async () => {
  const cluster = new MemoryCluster();
  const created = await cluster.create(Service, { metadata });
  const queue = await relay(cluster);
  queue.deliveries.length = 0;
  vi.spyOn(queue, "publish").mockRejectedValueOnce(new Error("queue down"));
  await cluster.updateStatus(Service, { ...created, status: { url: "http://app" } });
  await until(() => expect(queue.deliveries).toMatchObject([{ message: { kind: "service" }, since: undefined }]));
});

test("a Route is woken when its mark is taken off a Revision", async () => {
  const cluster = new MemoryCluster();
  cluster.seed(Revision, { metadata: { ...metadata, annotations: { "serving.knative.dev/routes": "web" } } });
  const { deliveries } = await relay(cluster);
  deliveries.length = 0;
  await cluster.update(Revision, { metadata });
  await until(() =>
    expect(deliveries.map(({ message }) => keyText(message))).toEqual(["revision/ns/app", "route/ns/web"]),
  );
});

test("a change outlives a queue that is down for a while", async () => {
  const cluster = new MemoryCluster();
  const queue = await relay(cluster);
  vi.spyOn(queue, "publish").mockRejectedValueOnce(new Error("queue down"));
  await cluster.create(Service, { metadata });
  await until(() => expect(queue.deliveries.map(({ message }) => keyText(message))).toEqual(["service/ns/app"]));
});

test("a kind that cannot be listed does not hold up the others", async () => {
  const cluster = new MemoryCluster();
  cluster.seed(Service, { metadata });
  const list = cluster.listScope.bind(cluster);
  cluster.listScope = (scope) => (scope.kind === Revision ? Promise.reject(new Error("no CRD")) : list(scope));
  expect((await relay(cluster)).deliveries).toHaveLength(1);
});
