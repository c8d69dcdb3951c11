import http2 from "node:http2";
import net from "node:net";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { POD_CLOSES_WITHIN_MS } from "../../../infra/dataplane/activator/proxy/limits.ts";
import { END_HEADERS, END_STREAM, framePod, GOAWAY, HEADERS, STATUS_200, words } from "./frames.ts";
import { answer1, answer2, event, http1Pod, http2Pod, rig, serve, textOf, until } from "./proxy-rig.ts";

const { NGHTTP2_INTERNAL_ERROR, NGHTTP2_NO_ERROR, NGHTTP2_REFUSED_STREAM } = http2.constants;
const EMPTY = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";

describe("a kept HTTP/1 connection that closes under a request", () => {
  /** Echoes the first request of each connection, and reads the second before it hangs up. */
  async function fickle(hangUp = (socket) => socket.destroy()) {
    const seen = [];
    const pod = await http1Pod(async (request, response) => {
      const body = await textOf(request);
      seen.push(request.url);
      if (request.socket.served || request.url === "/fatal") return hangUp(request.socket);
      request.socket.served = true;
      response.end(body);
    });
    const proxy = await rig([pod]);
    await answer1(proxy.http1({ path: "/first" }).end());
    await proxy.freed();
    return { proxy, seen };
  }

  test.each([
    ["GET", {}, ""],
    ["OPTIONS", {}, ""],
    ["POST", { "idempotency-key": "k" }, "x".repeat(300_000)],
  ])("%s %o is sent again", async (method, headers, body) => {
    const { proxy, seen } = await fickle();
    expect(await answer1(proxy.http1({ method, headers }).end(body))).toMatchObject({ status: 200, body });
    expect(seen).toEqual(["/first", "/", "/"]);
    await proxy.freed(2);
  });

  test.each(["POST", "PATCH", "PUT", "DELETE"])("%s is not, and later ones get new connections", async (method) => {
    const { proxy, seen } = await fickle();
    const statuses = [];
    for (const path of ["/a", "/b", "/c"]) statuses.push((await answer1(proxy.http1({ method, path }).end())).status);
    expect(statuses).toEqual([502, 200, 200]);
    expect(seen).toEqual(["/first", "/a", "/b", "/c"]);
  });

  test("a request that always ends its connection is sent twice at most", async () => {
    const { proxy, seen } = await fickle();
    expect((await answer1(proxy.http1({ path: "/fatal" }).end())).status).toBe(502);
    expect(seen).toEqual(["/first", "/fatal", "/fatal"]);
  });

  test("a request whose answer had begun to come is not sent again", async () => {
    const { proxy, seen } = await fickle((socket) => socket.end("HTTP/1.1 2"));
    expect((await answer1(proxy.http1().end())).status).toBe(502);
    expect(seen).toEqual(["/first", "/"]);
  });

  test("a body too large to keep is not sent again in part", async () => {
    const { proxy, seen } = await fickle();
    const request = proxy.http1({ method: "POST", headers: { "idempotency-key": "k" } });
    expect((await answer1(request.end(Buffer.alloc(3 * 2 ** 20)))).status).toBe(502);
    expect(seen).toEqual(["/first", "/"]);
  });
});

test("a POST that had not left when its kept connection closed goes on another", async () => {
  const pod = await http1Pod(async (request, response) => response.end(await textOf(request)));
  const proxy = await rig([pod]);
  await answer1(proxy.http1().end());
  await proxy.freed();
  const { setImmediate } = globalThis;
  const held = vi.spyOn(globalThis, "setImmediate").mockImplementation((act, ...args) => {
    if (act.name !== "runBatch") return setImmediate(act, ...args);
    held.mockRestore();
    pod.sockets[0].on("close", act).end();
  });
  expect(await answer1(proxy.http1({ method: "POST" }).end("order"))).toMatchObject({ status: 200, body: "order" });
  expect(pod.sockets).toHaveLength(2);
});

test("what a pod sends between requests is not the next one's answer", async () => {
  const pod = await serve(net.createServer((socket) => socket.on("data", () => socket.write(EMPTY))));
  const proxy = await rig([pod]);
  await answer1(proxy.http1().end());
  await proxy.freed();
  pod.sockets[0].write("HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n");
  await event(pod.sockets[0], "close");
  expect((await answer1(proxy.http1({ method: "POST" }).end())).status).toBe(200);
});

test("an answer that ends with its kept connection is no reason to distrust the pod", async () => {
  const reply = (socket, request) =>
    request.includes("/last") ? socket.end("HTTP/1.1 200 OK\r\n\r\nbye") : socket.write(EMPTY);
  const pod = await serve(net.createServer((socket) => socket.on("data", (request) => reply(socket, request))));
  const proxy = await rig([pod]);
  for (const path of ["/", "/last", "/", "/"])
    expect(await answer1(proxy.http1({ method: "POST", path }).end())).toMatchObject({ status: 200, complete: true });
  expect(pod.sockets).toHaveLength(2);
});

describe("a connection for each request leaves no port of the activator's in TIME_WAIT", () => {
  const ending = (socket) =>
    new Promise((resolve) => socket.on("end", () => resolve("closed")).on("error", () => resolve("reset")));

  /** Gives `answer` to every request, and never closes. */
  async function stubborn(answer) {
    // No connection grows too old to keep.
    const frozen = vi.spyOn(performance, "now").mockReturnValue(performance.now());
    onTestFinished(() => frozen.mockRestore());
    const endings = [];
    let sent = 0;
    const pod = await serve(
      net.createServer((socket) => {
        endings.push(ending(socket));
        let heard = "";
        socket.on("data", (bytes) => {
          heard += bytes;
          const [head, body] = heard.split("\r\n\r\n");
          if (body?.length !== Number(/content-length: (\d+)/i.exec(head)?.[1] ?? 0)) return;
          heard = "";
          socket.write(answer);
        });
      }),
    );
    const proxy = await rig([pod]);
    const send = async (method, body?) => {
      expect((await answer1(proxy.http1({ method }).end(body))).status).toBe(200);
      await proxy.freed(++sent);
    };
    return { pod, endings, send };
  }

  test("a distrusted pod's are reset, unless a body may still be on its way", async () => {
    const { pod, endings, send } = await stubborn(EMPTY);
    await send("GET");
    await event(pod.sockets[0].end(), "close");
    await send("GET");
    for (const body of ["order", "x".repeat(20_000), "order"]) await send("POST", body);
    expect(await Promise.all(endings.slice(1, 4))).toEqual(["reset", "reset", "closed"]);
  });

  test("a pod that says it will close gets time to do so first", async () => {
    const { pod, endings, send } = await stubborn("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
    const { setTimeout } = globalThis;
    const waits = [];
    const held = vi
      .spyOn(globalThis, "setTimeout")
      .mockImplementation((act, ms) => (ms === POD_CLOSES_WITHIN_MS ? waits.push(act) : setTimeout(act, ms)));
    onTestFinished(() => held.mockRestore());
    for (const _request of [1, 2]) await send("GET");
    expect(pod.sockets[0].readableEnded).toBe(false);
    waits[0]();
    expect(await endings[0]).toBe("closed");
  });

  test("one that is kept too briefly is reset", async () => {
    const { endings, send } = await stubborn("HTTP/1.1 200 OK\r\nKeep-Alive: timeout=1\r\nContent-Length: 0\r\n\r\n");
    await send("POST", "order");
    expect(await endings[0]).toBe("reset");
  });

  test.runIf(process.platform === "linux")(
    "a pod that answers before it reads a small body still gets it",
    async () => {
      const pod = await serve(net.createServer({ pauseOnConnect: true }));
      const proxy = await rig([pod]);
      const [connected, request] = [event(pod.server, "connection"), proxy.http1({ method: "POST" })];
      const answer = answer1(request.end("x".repeat(10_000)));
      await connected;
      pod.sockets[0].write("HTTP/1.1 202 Accepted\r\nKeep-Alive: timeout=1\r\nContent-Length: 0\r\n\r\n");
      expect((await answer).status).toBe(202);
      await proxy.freed();
      const heard = [];
      await new Promise((resolve) =>
        pod.sockets[0]
          .on("data", (bytes) => heard.push(bytes))
          .on("close", resolve)
          .resume(),
      );
      expect(heard.join("").split("\r\n\r\n")[1]).toHaveLength(10_000);
    },
  );
});

describe("HTTP/2", () => {
  const post = (proxy, body) => answer2(proxy.http2({ ":method": "POST" }).end(body));
  const echo = (stream) => {
    stream.respond();
    stream.pipe(stream);
  };

  test.each(["", "short", "x".repeat(500_000)])(
    "a refused stream is sent again with its whole body %#",
    async (body) => {
      let streams = 0;
      const pod = await http2Pod((stream) => (++streams <= 2 ? stream.close(NGHTTP2_REFUSED_STREAM) : echo(stream)));
      const proxy = await rig([pod]);
      expect(await post(proxy, body)).toMatchObject({ status: 200, body });
      expect(streams).toBe(3);
      await proxy.freed();
    },
  );

  test("a pod that closes before its settings loses the request to another", async () => {
    const proxy = await rig([await serve(net.createServer((socket) => socket.destroy())), await http2Pod(echo)]);
    expect(await post(proxy, "text")).toMatchObject({ status: 200, body: "text" });
  });

  test("a pod that keeps refusing loses the request to another", async () => {
    const proxy = await rig([await http2Pod((stream) => stream.close(NGHTTP2_REFUSED_STREAM)), await http2Pod(echo)]);
    expect(await post(proxy, "text")).toMatchObject({ status: 200, body: "text" });
  });

  test.each([NGHTTP2_NO_ERROR, NGHTTP2_INTERNAL_ERROR])(
    "streams past a GOAWAY with code %i are sent again, and each is processed once",
    async (code) => {
      let processed = 0;
      const pod = await framePod(({ send }) => {
        let served = 0;
        return ({ type, id }) => {
          if (type !== HEADERS || ++served > 10) return;
          processed++;
          send(HEADERS, END_HEADERS | END_STREAM, id, STATUS_200);
          if (served === 10) send(GOAWAY, 0, 0, words(id, code));
        };
      });
      const proxy = await rig(Array(10).fill(pod));
      const answers = await Promise.all(Array.from({ length: 100 }, () => post(proxy, "text")));
      expect(answers.map(({ status }) => status)).toEqual(Array(100).fill(200));
      expect(processed).toBe(100);
      await proxy.freed(100);
    },
  );

  test.each([
    ["GET", 200, 3],
    ["POST", 502, 2],
  ])("%s on a kept connection that closes gives %i", async (method, status, sent) => {
    let streams = 0;
    const pod = await framePod(({ send, socket }) => ({ type, id }) => {
      if (type !== HEADERS) return;
      if (++streams === 2) socket.destroy();
      else send(HEADERS, END_HEADERS | END_STREAM, id, STATUS_200);
    });
    const proxy = await rig([pod]);
    await answer2(proxy.http2());
    await until(() => expect(proxy.places[0].left).toBe(true));
    expect((await answer2(proxy.http2({ ":method": method }).end())).status).toBe(status);
    expect(streams).toBe(sent);
  });
});
