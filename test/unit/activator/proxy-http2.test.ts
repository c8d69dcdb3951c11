import { once } from "node:events";
import http2, { constants } from "node:http2";
import { expect, test } from "vitest";
import { closeOnlyWhenEmpty } from "../../../infra/dataplane/activator/proxy/http2-close.ts";
import * as h2 from "./frames.ts";
import { answer2, event, flood, http2Pod, ignore, rig, serve, textOf, until } from "./proxy-rig.ts";

const { NGHTTP2_CANCEL, NGHTTP2_ENHANCE_YOUR_CALM, NGHTTP2_FLAG_END_STREAM, NGHTTP2_INTERNAL_ERROR } = constants;
const GRPC = { ":method": "POST", "content-type": "application/grpc", te: "trailers" };

test.each(["body", ""])("trailers pass both ways after the body %j", async (text) => {
  const target = await http2Pod(async (stream) => {
    const [body, { sum }] = await Promise.all([textOf(stream), event(stream, "trailers")]);
    stream.respond({}, { waitForTrailers: true });
    stream.on("wantTrailers", () => stream.sendTrailers({ "grpc-status": "0", sum })).end(body);
  });
  const proxy = await rig([target]);
  const call = proxy.http2(GRPC, { waitForTrailers: true });
  call.on("wantTrailers", () => call.sendTrailers({ sum: "7" })).end(text);
  expect(await answer2(call)).toMatchObject({ body: text, trailers: { "grpc-status": "0", sum: "7" }, code: 0 });
  await proxy.freed();
});

test("a trailers-only answer stays one frame, and ends an open call", async () => {
  const proxy = await rig([await http2Pod((stream) => stream.respond({ "grpc-status": "12" }, { endStream: true }))]);
  const { headers, flags, code } = await answer2(proxy.http2(GRPC));
  expect([headers["grpc-status"], flags & NGHTTP2_FLAG_END_STREAM, code]).toEqual(["12", NGHTTP2_FLAG_END_STREAM, 0]);
  await proxy.freed();
});

test("a long answer and its trailers arrive whole while the call is still open", async () => {
  const body = "x".repeat(3_000_000);
  const target = await http2Pod((stream) => {
    stream.respond({}, { waitForTrailers: true });
    stream.on("wantTrailers", () => stream.sendTrailers({ "grpc-status": "0" })).end(body);
  });
  const proxy = await rig([target]);
  const answer = await answer2(proxy.http2(GRPC));
  expect([answer.body.length, answer.trailers["grpc-status"], answer.code]).toEqual([body.length, "0", 0]);
  await proxy.freed();
});

test("repeated fields stay apart, and interim answers pass", async () => {
  const target = await http2Pod((stream, _headers, _flags, raw) => {
    stream.additionalHeaders({ ":status": 100 });
    stream.respond({ "set-cookie": ["a=1", "b=2"] });
    stream.end(raw.join(" "));
  });
  const stream = (await rig([target])).http2({ tag: ["1", "2"] });
  const [answer] = await Promise.all([answer2(stream), event(stream, "continue")]);
  expect(answer).toMatchObject({
    headers: { "set-cookie": ["a=1", "b=2"] },
    body: expect.stringContaining("tag 1 tag 2"),
  });
});

test.each([
  [NGHTTP2_ENHANCE_YOUR_CALM, NGHTTP2_ENHANCE_YOUR_CALM],
  [NGHTTP2_CANCEL, NGHTTP2_CANCEL],
  [0, NGHTTP2_INTERNAL_ERROR],
])("a pod's reset with code %i reaches the client as %i", async (sent, code) => {
  const target = await http2Pod((stream) => stream.respond({}, { waitForTrailers: true }));
  const proxy = await rig([target]);
  const call = proxy.http2();
  const answered = answer2(call);
  const [[stream]] = await Promise.all([once(target.server, "stream"), event(call, "response")]);
  stream.close(sent);
  expect((await answered).code).toBe(code);
  await proxy.freed();
});

test("a reset before the answer is a code for gRPC and 502 for others", async () => {
  const proxy = await rig([await http2Pod((stream) => stream.close(NGHTTP2_ENHANCE_YOUR_CALM))]);
  expect((await answer2(proxy.http2(GRPC))).code).toBe(NGHTTP2_ENHANCE_YOUR_CALM);
  expect((await answer2(proxy.http2())).status).toBe(502);
  await proxy.freed(2);
  expect(proxy.places.map(({ waits }) => waits)).toEqual([1, 1]);
});

test.each([
  [NGHTTP2_ENHANCE_YOUR_CALM, NGHTTP2_ENHANCE_YOUR_CALM],
  [0, NGHTTP2_CANCEL],
])("a client's reset with code %i reaches the pod as %i", async (sent, code) => {
  const target = await http2Pod(ignore);
  const proxy = await rig([target]);
  const call = proxy.http2(GRPC, { waitForTrailers: true });
  const [stream] = await once(target.server, "stream");
  call.close(sent);
  await event(stream, "close");
  expect(stream.rstCode).toBe(code);
  await proxy.freed();
});

test("further sessions are opened at the pod's stream limit", async () => {
  const streams = [];
  const target = await http2Pod((stream) => streams.push(stream), { settings: { maxConcurrentStreams: 2 } });
  const proxy = await rig([target]);
  const answers = Array.from({ length: 5 }, () => answer2(proxy.http2()));
  await until(() => expect(streams).toHaveLength(5));
  expect(target.sockets).toHaveLength(3);
  for (const stream of streams) stream.respond({ ":status": 204 });
  expect((await Promise.all(answers)).map(({ status }) => status)).toEqual(Array(5).fill(204));
});

test("after GOAWAY a session finishes its streams and takes no more", async () => {
  const target = await http2Pod((stream) => stream.respond());
  const proxy = await rig([target]);
  const first = proxy.http2();
  const answered = answer2(first);
  const [stream] = await once(target.server, "stream");
  stream.session.goaway();
  await new Promise((resolve) => stream.session.ping(resolve));
  await event(proxy.http2(), "response");
  expect(target.sockets).toHaveLength(2);
  stream.end("done");
  expect(await answered).toMatchObject({ body: "done", code: 0 });
});

test("a cancelled request is reset on the pod before its place goes to the next", async () => {
  const seen = [];
  const target = await h2.framePod(
    () =>
      ({ type, id }) =>
        id > 0 && seen.push([type, id]),
  );
  const { proxy, places, entered } = await rig([]);
  const { send } = h2.frameClient(proxy.ports.h2c);
  for (const id of [1, 3]) send(h2.HEADERS, h2.END_HEADERS | h2.END_STREAM, id, h2.requestFields());
  await entered(2);
  places[0].leave = () => places[1].onTurn(target);
  places[0].onTurn(target);
  await until(() => expect(seen).toHaveLength(1));
  send(h2.RST_STREAM, 0, 1, h2.words(8));
  await until(() => expect(seen).toHaveLength(3));
  expect(seen.flat()).toEqual([h2.HEADERS, 1, h2.RST_STREAM, 1, h2.HEADERS, 3]);
});

test("a client's GOAWAY lets its streams finish, and then ends the connection", async () => {
  const target = await http2Pod((stream) => stream.respond());
  const { proxy, freed } = await rig([target]);
  const { socket, frames, send } = h2.frameClient(proxy.ports.h2c);
  const request = (id) => send(h2.HEADERS, h2.END_HEADERS | h2.END_STREAM, id, h2.requestFields());
  request(1);
  const [stream] = await once(target.server, "stream");
  send(h2.GOAWAY, 0, 0, h2.words(0, 0));
  await until(() => expect(frames.map(({ type }) => type)).toContain(h2.GOAWAY));
  stream.end("done");
  await event(socket, "close");
  expect(frames.filter(({ type }) => type === h2.DATA).map(({ payload }) => String(payload))).toContain("done");
  await freed();
});

// Whether a write to freed memory ends the process is chance, so this looks at what leads Node to make it.
test("a request that follows a client's GOAWAY in one packet never meets a closed session", async () => {
  const server = http2.createServer();
  const [closedAt, sockets] = [[], []];
  server.prependListener("connection", (socket) => sockets.push(socket));
  server.on("session", (session) => {
    closeOnlyWhenEmpty(session, sockets[0]);
    session.on("stream", (stream) => closedAt.push([stream.on("error", ignore).id, session.closed]));
  });
  const { socket, send } = h2.frameClient((await serve(server)).port);
  socket.cork();
  send(h2.HEADERS, h2.END_HEADERS | h2.END_STREAM, 1, h2.requestFields());
  send(h2.GOAWAY, 0, 0, h2.words(0, 0));
  send(h2.HEADERS, h2.END_HEADERS | h2.END_STREAM, 3, h2.requestFields());
  socket.uncork();
  await until(() =>
    expect(closedAt).toEqual([
      [1, false],
      [3, false],
    ]),
  );
  socket.destroy();
});

test("CONNECT is refused", async () => {
  const proxy = await rig([]);
  expect((await answer2(proxy.http2({ ":method": "CONNECT", ":authority": "cart.example:80" }))).status).toBe(501);
  expect(proxy.places).toEqual([]);
});

test("an early answer frees the place of a stalled upload", async () => {
  const target = await http2Pod((stream) => stream.pause());
  const proxy = await rig([target]);
  const call = proxy.http2(GRPC);
  const [stream] = await once(target.server, "stream");
  await flood(call).stalled();
  stream.respond({ ":status": 413 });
  stream.end("enough");
  expect(await textOf(call)).toBe("enough");
  await proxy.freed();
});

test("a complete answer reaches a slow client after the pod has gone", async () => {
  // More than the client's window, and less than the proxy's.
  const body = "x".repeat(120_000);
  const target = await http2Pod((stream) => {
    stream.respond();
    stream.end(body);
  });
  const call = (await rig([target])).http2();
  const [stream] = await once(target.server, "stream");
  const { session } = stream;
  await event(stream, "close");
  session.close();
  await event(session, "close");
  const answer = await answer2(call);
  expect([answer.body.length, answer.code]).toEqual([body.length, 0]);
});

test("no reset is lost when many uploads are answered early at once", async () => {
  const open = new Set();
  const target = await http2Pod((stream) => {
    open.add(stream.on("close", () => open.delete(stream)));
    stream.resume().respond({ ":status": 204 });
  });
  const proxy = await rig([target]);
  const body = Buffer.alloc(300_000);
  const caller = async () => {
    for (let round = 0; round < 10; round++) {
      expect(await answer2(proxy.http2(GRPC).end(body))).toMatchObject({ status: 204, code: 0 });
    }
  };
  await Promise.all(Array.from({ length: 32 }, caller));
  await proxy.freed(320);
  await until(() => expect(open.size).toBe(0));
});
