import { once } from "node:events";
import http2 from "node:http2";
import net from "node:net";
import { describe, expect, test } from "vitest";
import { startProxy } from "../../../infra/dataplane/activator/proxy/server.ts";
import { createLog } from "../../../infra/platform/log.ts";
import {
  answer1,
  answer2,
  deadPod,
  event,
  FLOOD_BYTES,
  flood,
  http1Pod,
  http2Pod,
  ignore,
  LOOPBACK,
  rig,
  serve,
  sizeOf,
  textOf,
  until,
} from "./proxy-rig.ts";

const protocols = [
  {
    protocol: "http1",
    pod: http1Pod,
    open: (proxy, method = "GET", headers = {}) => proxy.http1({ method, headers }),
    answer: answer1,
    body: async (request) => (await once(request, "response"))[0],
    leave: (request) => request.destroy(),
    aborted: { complete: false },
    host: "host",
  },
  {
    protocol: "h2c",
    pod: (listener) => serve(http2.createServer({ maxSendHeaderBlockLength: 2 ** 20 }, listener)),
    open: (proxy, method = "GET", headers = {}) => proxy.http2({ ":method": method, ...headers }),
    answer: answer2,
    body: (stream) => event(stream, "response").then(() => stream),
    leave: (stream) => stream.close(http2.constants.NGHTTP2_CANCEL),
    aborted: { code: http2.constants.NGHTTP2_INTERNAL_ERROR },
    host: ":authority",
  },
];

const echo = (request, response) => request.pipe(response);
const showHeaders = (request, response) => response.end(JSON.stringify(request.headers));
const revisionHost = (name) => `${name}.shop.svc.cluster.local`;

describe.each(protocols)("$protocol", ({ protocol, pod, open, answer, body, leave, aborted, host }) => {
  const get = (proxy, headers) => answer(open(proxy, "GET", headers).end());
  const seenBy = async (proxy, headers) => JSON.parse((await get(proxy, headers)).body);
  const unnamed = { "knative-serving-namespace": [], "knative-serving-revision": [] };

  test("a request and its answer pass, over one kept connection that closes when idle", async () => {
    const target = await pod(echo);
    const proxy = await rig([target]);
    for (const text of ["one", "two", ""]) {
      expect(await answer(open(proxy, "POST").end(text))).toMatchObject({ status: 200, body: text });
    }
    await proxy.freed(3);
    expect(proxy.places[0]).toMatchObject({
      revision: { namespace: "shop", name: "cart" },
      arrival: { protocol, hops: 0 },
    });
    expect(target.sockets).toHaveLength(1);
    await until(() => expect(target.sockets[0].destroyed).toBe(true));
  });

  test("the headers name the Revision, whatever the host", async () => {
    const proxy = await rig([await pod(echo)]);
    expect((await get(proxy, { [host]: revisionHost("till") })).status).toBe(200);
    expect(proxy.places[0].revision).toEqual({ namespace: "shop", name: "cart" });
  });

  test.each([
    ["a Revision's host alone", { ...unnamed, [host]: revisionHost("cart") }],
    ["another Revision's name", { "knative-serving-revision": "till" }],
    ["a repeated name", { "knative-serving-revision": ["till", "cart"] }],
    ["a repeated name in place of the namespace", { ...unnamed, "knative-serving-revision": ["cart", "cart"] }],
    ["no namespace", { "knative-serving-namespace": [] }],
    ["no UID", { "knap-revision-uid": [] }],
    ["a wrong UID", { "knap-revision-uid": "till-uid" }],
    ["a repeated UID", { "knap-revision-uid": ["cart-uid", "cart-uid"] }],
    ["a probe with no UID", { "knap-revision-uid": [], "k-network-probe": "probe", "k-network-hash": "abc" }],
  ])("%s gives 404", async (_name, headers) => {
    const proxy = await rig([]);
    expect(await get(proxy, headers)).toMatchObject({ status: 404, body: "The request names no known Revision.\n" });
    expect(proxy.places).toEqual([]);
  });

  test("a full gate gives 503, even to an unfinished request", async () => {
    const request = open(await rig([], { full: true }), "POST");
    request.write("more to come");
    expect(await answer(request)).toMatchObject({ status: 503, headers: { "retry-after": "1" } });
  });

  test("an ingress probe takes no place", async () => {
    const proxy = await rig([]);
    const probed = await get(proxy, { "k-network-probe": "probe", "k-network-hash": "abc" });
    expect(probed).toMatchObject({ status: 200, headers: { "k-network-hash": "abc" } });
    expect(proxy.places).toEqual([]);
  });

  test("a pod is told the client, and nothing of the routing", async () => {
    const proxy = await rig([await pod(showHeaders)]);
    const seen = await seenBy(proxy, {
      [host]: "cart.example",
      te: "trailers",
      "knap-hops": "3 a-guess",
      "k-network-hash": "abc",
      "x-forwarded-for": "192.0.2.1, 2001:db8::1",
      "x-forwarded-host": "shop.example:8443",
      "x-forwarded-proto": "https",
    });
    expect(seen).toMatchObject({
      [host]: "cart.example",
      te: "trailers",
      "x-forwarded-for": "192.0.2.1, 2001:db8::1, 127.0.0.1",
      forwarded: 'for=192.0.2.1;host="shop.example:8443";proto=https, for="[2001:db8::1]", for=127.0.0.1',
    });
    expect(Object.keys(seen).filter((name) => /^(kna|k-)/.test(name))).toEqual([]);
    expect(proxy.places[0].arrival.hops).toBe(0);
    expect((await seenBy(proxy, { forwarded: "for=_hidden" })).forwarded).toBe("for=_hidden");
  });

  test("a replica is told the Revision and the hops, and nothing else", async () => {
    const proxy = await rig([{ ...(await pod(showHeaders)), replica: true }]);
    const seen = await seenBy(proxy, { "knap-hops": "1 cart-uid" });
    expect(seen).toMatchObject({
      "knative-serving-namespace": "shop",
      "knative-serving-revision": "cart",
      "knap-revision-uid": "cart-uid",
      "knap-hops": "2 cart-uid",
    });
    expect(Object.keys(seen).filter((name) => name.includes("forwarded"))).toEqual([]);
    expect(proxy.places[0].arrival.hops).toBe(1);
  });

  test("large headers pass", async () => {
    const large = Object.fromEntries([1, 2, 3].map((n) => [`large-${n}`, "a".repeat(20_000)]));
    const target = await pod((request, response) => response.writeHead(200, large).end(request.headers["large-3"]));
    expect(await get(await rig([target]), large)).toMatchObject({ headers: large, body: large["large-3"] });
  });

  test.each([
    ["HEAD", 200],
    ["GET", 204],
    ["GET", 304],
  ])("%s with %i has no body", async (method, status) => {
    const proxy = await rig([await pod((_request, response) => response.writeHead(status, { etag: "x" }).end())]);
    expect(await answer(open(proxy, method).end())).toMatchObject({ status, headers: { etag: "x" }, body: "" });
    await proxy.freed();
  });

  test("a refused connection is retried with the whole body", async () => {
    const proxy = await rig([await deadPod(), await deadPod(), await pod(echo)]);
    const text = "x".repeat(300_000);
    expect((await answer(open(proxy, "POST").end(text))).body).toBe(text);
    expect(proxy.places[0].waits).toBe(3);
    await proxy.freed();
  });

  test("a request that has waited is sent when its turn comes", async () => {
    const proxy = await rig([]);
    const answered = answer(open(proxy, "POST").end("held"));
    await proxy.entered();
    proxy.places[0].onTurn(await pod(echo));
    expect((await answered).body).toBe("held");
  });

  test("a reset after the request was sent gives 502 and no retry", async () => {
    const target = await pod(() => target.sockets[0].resetAndDestroy());
    const proxy = await rig([target, await pod(echo)]);
    expect(await get(proxy)).toMatchObject({ status: 502, body: "The application gave no valid answer.\n" });
    expect(proxy.places[0].waits).toBe(1);
    await proxy.freed();
  });

  test("a pod that speaks another protocol gives 502", async () => {
    const proxy = await rig([await serve(net.createServer((socket) => socket.end("220 mail.example ready\r\n")))]);
    expect((await get(proxy)).status).toBe(502);
    await proxy.freed();
  });

  test("an answer that breaks off never looks complete", async () => {
    const target = await pod((_request, response) => response.write("half"));
    const proxy = await rig([target]);
    const request = open(proxy).end();
    const answered = answer(request);
    await event(request, "response");
    target.sockets[0].destroy();
    expect(await answered).toMatchObject({ status: 200, ...aborted });
    await proxy.freed();
  });

  test.each([{ responseMs: 20 }, { idleMs: 20 }])("%o gives 504, waiting or in flight", async (timeouts) => {
    for (const destinations of [[], [await pod(ignore)]]) {
      const proxy = await rig(destinations, timeouts);
      expect((await get(proxy)).status).toBe(504);
      await proxy.freed();
    }
  });

  test("an answer outlasts both timeouts while it flows, and is aborted by silence", async () => {
    const target = await pod((_request, response) => {
      let left = 24;
      const timer = setInterval(() => (left-- > 0 ? response.write("x") : clearInterval(timer)), 25);
    });
    const proxy = await rig([target], { responseMs: 500, idleMs: 500 });
    expect(await get(proxy)).toMatchObject({ status: 200, body: "x".repeat(24), ...aborted });
    await proxy.freed();
  });

  test("a client that leaves while waiting frees its place", async () => {
    const proxy = await rig([]);
    const request = open(proxy, "POST").end("unread");
    await proxy.entered();
    leave(request);
    await proxy.freed();
  });

  test("a client that leaves in flight cancels the pod's request", async () => {
    const target = await pod(ignore);
    const proxy = await rig([target]);
    const request = open(proxy).end();
    const [, response] = await once(target.server, "request");
    expect(proxy.places[0].left).toBe(false);
    leave(request);
    await event(response, "close");
    await proxy.freed();
  });

  test("an early answer frees the place before the request ends", async () => {
    const proxy = await rig([await pod((_request, response) => response.writeHead(413).end("enough"))]);
    const request = open(proxy, "POST");
    request.write("more to come");
    expect(await answer(request)).toMatchObject({ status: 413, body: "enough" });
    await proxy.freed();
  });

  test("the head comes at once, and both bodies flow together", async () => {
    const target = await pod((request, response) => {
      response.flushHeaders();
      echo(request, response);
    });
    const proxy = await rig([target]);
    const request = open(proxy, "POST");
    request.flushHeaders?.();
    const stream = await body(request);
    for (const word of ["ping", "pong"]) {
      request.write(word);
      expect(String(await event(stream, "data"))).toBe(word);
    }
    expect(proxy.places[0].left).toBe(false);
    request.end();
    expect(await textOf(stream)).toBe("");
    await proxy.freed();
  });

  test("a pod that does not read stalls the client", async () => {
    const target = await pod(ignore);
    const sender = flood(open(await rig([target]), "POST"));
    const [request] = await once(target.server, "request");
    expect(await sender.stalled()).toBeLessThan(FLOOD_BYTES / 2);
    expect(await sizeOf(request)).toBe(FLOOD_BYTES);
  });

  test("a client that does not read stalls the pod", async () => {
    let sender = null;
    const proxy = await rig([
      await pod((_request, response) => {
        sender = flood(response);
      }),
    ]);
    const stream = await body(open(proxy).end());
    expect(await sender.stalled()).toBeLessThan(FLOOD_BYTES / 2);
    expect(await sizeOf(stream)).toBe(FLOOD_BYTES);
    await proxy.freed();
  });

  test("close() ends the connections on both sides", async () => {
    const target = await pod((_request, response) => response.write("open"));
    const proxy = await rig([target]);
    const ended = textOf(await body(open(proxy).end()));
    proxy.proxy.close();
    await ended;
    await proxy.freed();
    await until(() => expect(target.sockets[0].destroyed).toBe(true));
  });
});

test("a port in use rejects, and leaves nothing listening", async () => {
  const taken = await serve(net.createServer());
  const listeners = () => process.getActiveResourcesInfo().filter((kind) => kind === "TCPServerWrap").length;
  await new Promise((resolve) => setTimeout(resolve));
  const before = listeners();
  const starting = startProxy({
    gate: {},
    address: LOOPBACK,
    ports: { http1: 0, h2c: taken.port },
    log: createLog("silent"),
  });
  await expect(starting).rejects.toThrow("EADDRINUSE");
  await until(() => expect(listeners()).toBeLessThanOrEqual(before));
});

test("winding down ends each kept-alive connection after the requests that it carries", async () => {
  const http1 = await rig([await http1Pod((_request, response) => response.end("done"))]);
  expect((await answer1(http1.http1().end())).headers.connection).toBe("keep-alive");
  http1.proxy.windDown();
  expect(await answer1(http1.http1().end())).toMatchObject({ body: "done", headers: { connection: "close" } });

  const held = [];
  const http2 = await rig([await http2Pod((stream) => held.push(stream))]);
  const request = http2.http2();
  await until(() => expect(held).toHaveLength(1));
  const [answer, goneAway] = [answer2(request), event(request.session, "goaway")];
  http2.proxy.windDown();
  await goneAway;
  held[0].respond();
  held[0].end("done");
  expect(await answer).toMatchObject({ status: 200, body: "done" });
});
