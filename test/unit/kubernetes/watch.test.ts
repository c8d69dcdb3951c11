import { getEventListeners, once } from "node:events";
import { expect, onTestFinished, test, vi } from "vitest";
import { Route } from "../../../shared/api/serving.ts";
import { fakeApiServer, reply } from "../../support/loopback.ts";

const line = (type, name) => `${JSON.stringify({ type, object: { metadata: { name, resourceVersion: "8" } } })}\n`;

/** Starts a watch. `response` is the server's end of it, and `next()` gives the name in the next event. */
async function startWatch() {
  let arrived = () => {};
  const requested = new Promise((resolve) => {
    arrived = resolve;
  });
  const { client, requests } = await fakeApiServer((_request, response) => arrived(response));
  const stopping = new AbortController();
  const events = client.watchScope({ kind: Route, label: "team" }, "7", stopping.signal)[Symbol.asyncIterator]();
  let pending = events.next();
  const next = async () => {
    const result = pending ?? events.next();
    pending = undefined;
    return (await result).value?.object.metadata.name;
  };
  return { response: await requested, requests, stopping, events, next };
}

test("a watch asks for metadata and bookmarks from a version, and ends when the server ends it", async () => {
  const { response, requests, stopping, next } = await startWatch();
  response.end(`${line("ADDED", "a")}\n${line("BOOKMARK")}${line("DELETED", "b")}`);
  expect([await next(), await next(), await next(), await next()]).toEqual(["a", "", "b", undefined]);
  expect(requests[0].url).toBe(
    "/apis/serving.knative.dev/v1/routes?watch=true&allowWatchBookmarks=true&resourceVersion=7&labelSelector=team&timeoutSeconds=300",
  );
  expect(requests[0].headers.accept).toContain("as=PartialObjectMetadata;");
  expect(getEventListeners(stopping.signal, "abort")).toEqual([]);
});

test("an event may arrive in pieces, even in the middle of a character", async () => {
  const { response, next } = await startWatch();
  const bytes = Buffer.from(line("ADDED", "a") + line("ADDED", "✓"));
  const cut = bytes.indexOf("✓") + 1;
  response.write(bytes.subarray(0, cut));
  expect(await next()).toBe("a");
  response.write(bytes.subarray(cut));
  expect(await next()).toBe("✓");
});

test("half an event at the end is dropped, for the next watch to bring whole", async () => {
  const { response, next } = await startWatch();
  response.end(`${line("ADDED", "a")}{"type":"ADD`);
  expect([await next(), await next()]).toEqual(["a", undefined]);
});

test.each([
  ["between events", ""],
  ["within an event", '{"type":"ADD'],
])("a connection cut %s is a failure in one line", async (_name, rest) => {
  const { response, next } = await startWatch();
  response.write(line("ADDED", "a") + rest);
  expect(await next()).toBe("a");
  // Nobody is reading when it breaks, as when the relay is busy publishing.
  await once(response.destroy(), "close");
  await expect(next()).rejects.toThrow(/^Cannot reach the API server at .*$/);
});

test("an expired version is a 410, whether it comes as an event or as the answer", async () => {
  const status = { kind: "Status", code: 410, reason: "Expired", message: "too old" };
  const inStream = await startWatch();
  inStream.response.write(`${JSON.stringify({ type: "ERROR", object: status })}\n`);
  await expect(inStream.next()).rejects.toMatchObject({ code: 410, message: "too old" });
  const atOnce = await startWatch();
  reply(atOnce.response, 410, status);
  await expect(atOnce.next()).rejects.toMatchObject({ code: 410, message: "too old" });
});

test("a line that is no event is a failure in one line", async () => {
  const { response, next } = await startWatch();
  response.write("<html>\n");
  await expect(next()).rejects.toThrow(/^The API server sent a watch event that cannot be read: .*$/);
});

test.each([
  ["before the answer", false],
  ["in a quiet stream", true],
])("aborting %s ends the watch and its connection", async (_name, streaming) => {
  const { response, stopping, next } = await startWatch();
  if (streaming) {
    response.write(line("ADDED", "a"));
    await next();
  }
  const [waiting, closed] = [next(), once(response, "close")];
  stopping.abort();
  await expect(waiting).rejects.toMatchObject({ name: "AbortError" });
  await closed;
});

test("a reader that leaves closes the connection", async () => {
  const { response, events, next } = await startWatch();
  response.write(line("ADDED", "a"));
  await next();
  await Promise.all([once(response, "close"), events.return()]);
});

test.each([
  ["before it answers", false],
  ["in the stream", true],
])("a server that goes silent %s is given up on", async (_name, streaming) => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const { response, next } = await startWatch();
  if (streaming) {
    response.write(line("ADDED", "a"));
    await next();
  }
  const waiting = next();
  vi.advanceTimersByTime(315_000);
  await expect(waiting).rejects.toThrow("the connection went silent");
});
