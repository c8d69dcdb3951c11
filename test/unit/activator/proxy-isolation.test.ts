import http2 from "node:http2";
import { describe, expect, test } from "vitest";
import { Budget } from "../../../infra/activator/proxy/memory.ts";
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
import { answer1, answer2, event, flood, http1Pod, http2Pod, ignore, rig, serve, until } from "./proxy-rig.ts";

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
    expect((await answer2(proxy.http2({ "x-forwarded-for": Array(20_000).fill("a").join() }))).status).toBe(431);
  });
});
