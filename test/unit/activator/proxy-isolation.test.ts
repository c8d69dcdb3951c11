import http2 from "node:http2";
import { describe, expect, test } from "vitest";
import { Budget } from "../../../infra/dataplane/activator/proxy/memory.ts";
import {
  END_HEADERS,
  END_STREAM,
  frameClient,
  framePod,
  HEADERS,
  OVERSIZED_FIELD,
  requestFields,
  STATUS_200,
} from "./frames.ts";
import {
  answer1,
  answer2,
  event,
  flood,
  http1Pod,
  http2Pod,
  ignore,
  NAMED_LINES,
  rawPod,
  rig,
  serve,
  until,
} from "./proxy-rig.ts";

const MIB = 2 ** 20;
const NEIGHBOUR = { "knative-serving-namespace": "shop-2" };

describe.each([
  {
    protocol: "http1",
    pod: http1Pod,
    open: (proxy, method, headers) => proxy.http1({ method, headers }),
    answer: answer1,
  },
  {
    protocol: "h2c",
    pod: (listener) => serve(http2.createServer(listener)),
    open: (proxy, method, headers) => proxy.http2({ ":method": method, ...headers }),
    answer: answer2,
  },
])("$protocol", ({ pod, open, answer }) => {
  const held = (proxy) => proxy.places.filter(({ left }) => !left);
  const echo = (request, response) => request.pipe(response);

  test.each([
    ["bodies", {}, Buffer.alloc(MIB)],
    ["headers", { large: "a".repeat(60_000) }, ""],
  ])("waiting %s take their share of the memory and no more", async (_name, headers, body) => {
    const proxy = await rig([], { memoryLimit: 20 * MIB });
    const answers = Array.from({ length: 40 }, () => answer(open(proxy, "POST", headers).end(body)).catch(ignore));
    expect(await Promise.race(answers)).toMatchObject({ status: 503, headers: { "retry-after": "1" } });
    await proxy.entered(40);
    await until(() => expect(held(proxy).length).toBeLessThan(20));
    expect(held(proxy).length).toBeGreaterThan(2);
    expect(proxy.memory.waiting.used).toBeLessThan(2 * MIB);
    expect(proxy.places.filter(({ left, refused }) => left !== refused)).toEqual([]);

    const text = "x".repeat(MIB);
    const neighbours = answer(open(proxy, "POST", NEIGHBOUR).end(text));
    await proxy.entered(41);
    proxy.places[40].onTurn(await pod(echo));
    expect((await neighbours).body).toBe(text);
  });

  test("small bodies of unknown length are counted for what they are", async () => {
    const proxy = await rig([], { memoryLimit: 20 * MIB });
    for (let count = 0; count < 100; count++) open(proxy, "POST").write("small");
    await proxy.entered(100);
    expect(held(proxy)).toHaveLength(100);
  });

  test("uploads that a pod does not read take their share of the memory and no more", async () => {
    const proxy = await rig([await pod(ignore)], { memoryLimit: 4 * MIB });
    for (let count = 0; count < 8; count++) flood(open(proxy, "POST"));
    await proxy.entered(8);
    await until(() => expect(held(proxy).length).toBeLessThan(4));
    expect(proxy.memory.inFlight.used).toBeLessThan(MIB);
  });

  test("a client that stops reading loses its place after timeoutSeconds", async () => {
    const proxy = await rig([await pod((_request, response) => flood(response))], { totalMs: 200, responseMs: 60_000 });
    await event(open(proxy, "GET").end(), "response");
    await proxy.freed();
  });
});

test("a client that never takes the end of an answer loses its place too", async () => {
  const pod = await http2Pod((stream) => stream.end(Buffer.alloc(70_000), stream.respond()));
  const proxy = await rig([pod], { totalMs: 200, responseMs: 60_000 });
  frameClient(proxy.proxy.ports.h2c).send(HEADERS, END_HEADERS | END_STREAM, 1, requestFields());
  await proxy.freed();
});

describe("memory that a size in bytes would hide", () => {
  const head = (line, rest = "") => `${line} HTTP/1.1\r\nHost: cart\r\n${NAMED_LINES}${rest}\r\n`;
  const CRUMBS = "1\r\nx\r\n".repeat(100_000);

  test.each([
    ["a URL", head(`GET /${"a".repeat(200_000)}`)],
    ["an upload in chunks of one byte", head("POST /", "Transfer-Encoding: chunked\r\n") + CRUMBS],
  ])("%s is counted while it waits", async (_name, text) => {
    const client = (await rig([], { memoryLimit: 3.5 * MIB })).raw(text);
    await until(() => expect(client.received).toMatch(/^HTTP\/1.1 503 /));
  });

  test("an answer's head is counted", async () => {
    const proxy = await rig([
      await http1Pod((_request, response) => response.setHeader("a", "a".repeat(200_000)).write("x")),
    ]);
    await event(proxy.http1().end(), "response");
    expect(proxy.memory.inFlight.used).toBeGreaterThan(400_000);
  });

  test("a long list of proxies does not make a far longer Forwarded", async () => {
    const proxy = await rig([await http1Pod((request, response) => response.end(request.headers.forwarded))]);
    const { body } = await answer1(proxy.http1({ headers: { "x-forwarded-for": ",".repeat(50_000) } }).end());
    expect(body.split(",")).toHaveLength(65);
  });

  test("unfinished heads are closed, largest first, and an idle connection is not", async () => {
    const proxy = await rig([await http1Pod((_request, response) => response.end())], { memoryLimit: 10 * MIB });
    const idle = proxy.raw(head("GET /"));
    await proxy.freed();
    const hoarders = Array.from({ length: 10 }, () => proxy.raw(`GET / HTTP/1.1\r\nA: ${"a".repeat(200_000)}`));
    await until(() => expect(hoarders.filter(({ destroyed }) => !destroyed)).toHaveLength(2));
    idle.write(head("GET /"));
    await proxy.freed(2);
  });

  test("endless interim answers end in 502 over HTTP/1, and are dropped over HTTP/2", async () => {
    const plain = await rig([await rawPod("HTTP/1.1 102\n\n".repeat(30_000))]);
    expect((await answer1(plain.http1().end())).status).toBe(502);

    const pod = await http2Pod((stream) => {
      for (let count = 0; count < 100; count++) stream.additionalHeaders({ ":status": 103 });
      stream.respond({}, { endStream: true });
    });
    const interims = [];
    const request = (await rig([pod])).http2().on("headers", (headers) => interims.push(headers));
    expect([(await answer2(request)).status, interims.length]).toEqual([200, 5]);
  });
});

test("a Revision gets half of a budget, a namespace two thirds, and another namespace some of the rest", () => {
  const budget = new Budget(900);
  const take = (namespace, name) => {
    let taken = 0;
    while (budget.add({ namespace, name }, 1)) taken++;
    budget.add({ namespace, name }, -1);
    return taken;
  };
  expect(take("busy", "0")).toBe(449);
  for (let name = 1; name < 50; name++) take("busy", String(name));
  expect(budget.used).toBeLessThanOrEqual(600);
  expect(take("calm", "0")).toBeGreaterThanOrEqual(149);
});

describe("a header too large for HTTP/2", () => {
  test("is announced as such, so that a gateway does not send it on a shared connection", async () => {
    const { session } = (await rig([])).http2();
    expect((await event(session, "remoteSettings")).maxHeaderListSize).toBeLessThanOrEqual(65_536);
  });

  test("from a client ends its connection, and frees every place on it", async () => {
    const proxy = await rig([await http2Pod((stream) => stream.respond())]);
    const { socket, send } = frameClient(proxy.proxy.ports.h2c);
    send(HEADERS, END_HEADERS | END_STREAM, 1, requestFields());
    await proxy.entered();
    send(HEADERS, END_STREAM, 3, Buffer.concat([requestFields(), OVERSIZED_FIELD]));
    await event(socket, "close");
    await proxy.freed();
  });

  test("from a pod fails that connection's requests, and no later one", async () => {
    let streams = 0;
    const pod = await framePod(({ send }) => ({ type, id }) => {
      if (type !== HEADERS) return;
      if (++streams === 1) send(HEADERS, 0, id, Buffer.concat([STATUS_200, OVERSIZED_FIELD]));
      else send(HEADERS, END_HEADERS | END_STREAM, id, STATUS_200);
    });
    const proxy = await rig([pod]);
    expect((await answer2(proxy.http2())).status).toBe(502);
    expect((await answer2(proxy.http2())).status).toBe(200);
  });

  test("is not made by the proxy itself", async () => {
    const proxy = await rig([await http2Pod(ignore)]);
    expect((await answer2(proxy.http2({ "x-forwarded-for": '"'.repeat(40_000) }))).status).toBe(431);
  });
});
