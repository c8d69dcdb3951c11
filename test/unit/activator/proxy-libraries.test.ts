import * as grpc from "@grpc/grpc-js";
import { describe, expect, onTestFinished, test } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { event, http1Pod, ignore, LOOPBACK, NAMED, rig } from "./proxy-rig.ts";

describe("gRPC", () => {
  const codec = (value) => value;
  const method = (name, streams) => ({
    path: `/shop.Cart/${name}`,
    requestStream: streams,
    responseStream: streams,
    ...{ requestSerialize: codec, requestDeserialize: codec, responseSerialize: codec, responseDeserialize: codec },
  });
  const CART = { ask: method("Ask", false), chat: method("Chat", true) };

  async function connected(implementation, serverOptions = {}) {
    const server = new grpc.Server(serverOptions);
    server.addService(CART, implementation);
    const port = await new Promise((resolve) =>
      server.bindAsync(`${LOOPBACK}:0`, grpc.ServerCredentials.createInsecure(), (_error, bound) => resolve(bound)),
    );
    const proxy = await rig(Array(10).fill({ host: LOOPBACK, port, replica: false }));
    const Client = grpc.makeGenericClientConstructor(CART, "Cart");
    const options = { "grpc.enable_retries": 0, "grpc.enable_http_proxy": 0 };
    const client = new Client(`${LOOPBACK}:${proxy.proxy.ports.h2c}`, grpc.credentials.createInsecure(), options);
    onTestFinished(() => {
      client.close();
      server.forceShutdown();
    });
    const named = new grpc.Metadata();
    for (const [name, value] of Object.entries(NAMED)) named.set(name, value);
    const ask = (text) =>
      new Promise((resolve) => client.ask(Buffer.from(text), named, (error, value) => resolve(error ?? String(value))));
    return { proxy, ask, chat: () => client.chat(named).on("error", ignore) };
  }

  test("a call gets its answer, or its status", async () => {
    const { ask, proxy } = await connected({
      ask: ({ request }, done) => done(request.length > 0 ? null : { code: 3, details: "empty" }, request),
    });
    expect(await ask("x".repeat(2 ** 21))).toHaveLength(2 ** 21);
    expect(await ask("")).toMatchObject({ code: grpc.status.INVALID_ARGUMENT, details: "empty" });
    await proxy.freed(2);
  });

  test("a stream flows both ways, and its cancellation reaches the server", async () => {
    const calls = [];
    const { chat, proxy } = await connected({
      chat: (call) => calls.push(call.on("data", (data) => call.write(data))),
    });
    const call = chat();
    for (const word of ["ping", "pong"]) {
      call.write(Buffer.from(word));
      expect(String(await event(call, "data"))).toBe(word);
    }
    call.cancel();
    await event(calls[0], "cancelled");
    await proxy.freed();
  });

  test("no call is lost or repeated beyond a server's stream limit", async () => {
    const seen = [];
    const ask = ({ request }, done) => {
      seen.push(String(request));
      setImmediate(done, null, request);
    };
    const cart = await connected({ ask }, { "grpc.max_concurrent_streams": 5 });
    const texts = Array.from({ length: 200 }, (_, at) => `call ${at}`);
    expect(await Promise.all(texts.map(cart.ask))).toEqual(texts);
    expect(seen.sort()).toEqual(texts.sort());
  });
});

describe("a WebSocket", () => {
  async function connected(onSocket, timeouts) {
    const pod = await http1Pod(ignore);
    new WebSocketServer({ server: pod.server }).on("connection", (socket) => onSocket(socket.on("error", ignore)));
    const proxy = await rig([pod], timeouts);
    const socket = new WebSocket(`ws://${LOOPBACK}:${proxy.proxy.ports.http1}`, { headers: NAMED }).on("error", ignore);
    return { proxy, socket };
  }
  const echo = (socket) => socket.on("message", (data) => socket.send(data));
  const chatter = (socket) => {
    const timer = setInterval(() => socket.send("tick"), 10);
    socket.on("close", () => clearInterval(timer));
  };

  test("carries messages and the closing code", async () => {
    const { proxy, socket } = await connected(echo);
    await event(socket, "open");
    socket.send(Buffer.alloc(5 * 2 ** 20));
    expect(await event(socket, "message")).toHaveLength(5 * 2 ** 20);
    expect(proxy.places[0].tunnel).toBe(true);
    socket.close(4001);
    expect(await event(socket, "close")).toBe(4001);
    await proxy.freed();
  });

  test.each([
    ["timeoutSeconds, however busy", chatter, { totalMs: 300 }],
    ["responseStartTimeoutSeconds, if the application has sent nothing", ignore, { responseMs: 300 }],
    ["idleTimeoutSeconds", (socket) => socket.send("once"), { idleMs: 300 }],
  ])("ends after %s", async (_name, onSocket, timeouts) => {
    const { proxy, socket } = await connected(onSocket, { totalMs: 3_600_000, ...timeouts });
    expect(await event(socket, "close")).toBe(1006);
    await proxy.freed();
  });

  test("that is in use outlasts the other two timeouts", async () => {
    const { socket } = await connected(chatter, { responseMs: 500, idleMs: 500 });
    const closed = event(socket, "close");
    for (let ticks = 0; ticks < 80; ticks++)
      expect(String(await Promise.race([event(socket, "message"), closed]))).toBe("tick");
  });
});
