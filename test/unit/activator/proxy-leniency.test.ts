import net from "node:net";
import { setImmediate as turn } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { answer1, answer2, event, http2Pod, NAMED_LINES, rawPod, rig, serve, until } from "./proxy-rig.ts";

const OK = "HTTP/1.1 200 OK\r\n";
const CHUNKS = "2\r\nhi\r\n0\r\n\r\n";

describe.each([
  ["bare line feeds", "HTTP/1.1 200 OK\nA: b c\nContent-Length: 2\n\nhi"],
  ["a repeated length", `${OK}A: b c\r\nContent-Length: 2\r\ncontent-length:2\r\n\r\nhi`],
  ["a folded field", `${OK}A: b\r\n\t c\r\nContent-Length: 2\r\n\r\nhi`],
  ["a space before a colon", `${OK}A : b c\r\nContent-Length : 2\r\n\r\nhi`],
  ["a space in a name", `${OK}Not a name: x\r\nA: b c\r\nContent-Length: 2\r\n\r\nhi`],
  ["no reason", "HTTP/1.1  200\r\nA: b c\r\nContent-Length: 2\r\n\r\nhi"],
  ["a length beside chunks", `${OK}A: b c\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n${CHUNKS}`],
  ["a padded chunk size", `${OK}A: b c\r\nTransfer-Encoding: chunked\r\n\r\n2  \r\nhi\r\n0\r\n\r\n`],
  ["bytes after its end", `${OK}A: b c\r\nContent-Length: 2\r\n\r\nhi there`],
  ["an interim answer first", `HTTP/1.1 103 Hints\n\n${OK}A: b c\nContent-Length: 2\nContent-Length: 2\n\nhi`],
])("an answer with %s", (_name, text) => {
  const byteByByte = async (socket) => {
    for (const character of text) await turn(socket.write(character));
  };
  test.each([
    ["at once", () => rawPod(text)],
    ["byte by byte", () => serve(net.createServer({ noDelay: true }, (s) => s.once("data", () => byteByByte(s))))],
  ])("reaches a strict client when it comes %s", async (_how, pod) => {
    const proxy = await rig([await pod()]);
    const answer = await answer1(proxy.http1().end());
    expect(answer).toMatchObject({ status: 200, headers: { a: "b c" }, body: "hi", complete: true });
    await proxy.freed();
  });
});

test.each([`${OK}Transfer-Encoding: chunked\r\nA: a\x01b\r\n\r\n`, "HTTP/1.1 204 None\r\nA: a\x01b\r\n\r\n"])(
  "the 502 for %j is framed as it says",
  async (text) => {
    const client = (await rig([await rawPod(text)])).raw(`GET / HTTP/1.1\r\nHost: cart\r\n${NAMED_LINES}\r\n`);
    await until(() =>
      expect(client.received).toMatch(/^HTTP\/1.1 502 .*\r\n\r\nThe application gave no valid answer.\n$/s),
    );
  },
);

test("a pod's refusal of an upload arrives although it closes at once", async () => {
  const refusal = "HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n";
  const refuse = (socket) => socket.once("data", () => socket.pause().write(refusal, () => socket.destroy()));
  const proxy = await rig([await serve(net.createServer(refuse))]);
  for (let round = 0; round < 10; round++)
    expect((await answer1(proxy.http1({ method: "POST" }).end(Buffer.alloc(4e6)))).status).toBe(413);
});

test("an answer's body is not tidied", async () => {
  const body = "a\n b\n\nContent-Length: 1\n\n";
  const proxy = await rig([await rawPod(`HTTP/1.1 200 OK\nContent-Length: ${body.length}\n\n${body}`)]);
  expect((await answer1(proxy.http1().end())).body).toBe(body);
});

describe("a request", () => {
  const request = (method, rest = "\r\n") => `${method} /x HTTP/1.1\r\nHost: cart\r\n${NAMED_LINES}${rest}`;
  async function recording(ending = "\r\n\r\n") {
    const seen = [];
    const server = net.createServer((socket) => {
      let text = "";
      socket.on("data", (chunk) => {
        text += chunk;
        if (!text.endsWith(ending)) return;
        seen.push(text);
        text = "";
        socket.write(`${OK}Content-Length: 2\r\n\r\nhi`);
      });
    });
    return { seen, proxy: await rig([await serve(server)]) };
  }

  test.each(["BAN", "GETX", "delete", "DESCRIBE", "x-custom.1"])("with the method %s passes whole", async (method) => {
    const { seen, proxy } = await recording("end");
    const body = `${"x".repeat(300_000)}end`;
    for (const port of Object.values(proxy.proxy.ports)) {
      const client = proxy.raw(request(method, `Content-Length: ${body.length}\r\n\r\n${body}`), port);
      await event(client, "close");
      expect(client.received).toMatch(/^HTTP\/1.1 200 OK\r\n.*Connection: close\r\n.*hi$/s);
      const [head, arrived] = seen.pop().split("\r\n\r\n");
      expect(head).toMatch(new RegExp(`^${method} /x HTTP/1.1\r\nHost: cart\r\n.*X-Forwarded-For: 127.0.0.1`, "s"));
      expect(arrived).toBe(body);
    }
    await proxy.freed(2);
  });

  test("with an unusual method passes on a connection that has been used", async () => {
    const { seen, proxy } = await recording();
    const client = proxy.raw(request("GET"));
    await proxy.freed();
    client.write(request("BAN"));
    await event(client, "close");
    expect(seen.map((text) => text.split(" ")[0])).toEqual(["GET", "BAN"]);
  });

  test("that goes on with another unusual method is refused", async () => {
    const client = (await rig([])).raw("BAN / ");
    await event(client, "connect");
    await turn();
    client.write("BAR x\r\n");
    await until(() => expect(client.received).toMatch(/^HTTP\/1.1 400 /));
  });

  test("with an unusual method frees its place when its client leaves", async () => {
    const proxy = await rig([]);
    const client = proxy.raw(request("BAN"));
    await proxy.entered();
    client.destroy();
    await proxy.freed();
  });

  test("with an unusual method passes over HTTP/2", async () => {
    const pod = await http2Pod((stream, headers) => stream.end(headers[":method"], stream.respond()));
    expect((await answer2((await rig([pod])).http2({ ":method": "ban" }).end())).body).toBe("ban");
  });

  test("inside a body is not taken for one, although an unusual method follows it", async () => {
    const proxy = await rig([await rawPod(`${OK}Content-Length: 0\r\n\r\n`)]);
    const smuggled = request("BAN");
    const client = proxy.raw(request("POST", `Content-Length: ${smuggled.length}\r\n\r\n`));
    await proxy.freed();
    client.write(smuggled + request("BAN"));
    await event(client, "close");
    expect(proxy.places).toHaveLength(1);
  });

  test.each([
    ["two framings", "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"],
    ["two lengths", "Content-Length: 1\r\nContent-Length: 2\r\n\r\n"],
    ["a space before a colon", "Content-Length : 1\r\n\r\n"],
    ["a bare line feed", "A: b\nContent-Length: 1\r\n\r\n"],
  ])("with %s is refused, whatever its method", async (_name, rest) => {
    const proxy = await rig([]);
    for (const method of ["POST", "BAN"]) {
      const client = proxy.raw(request(method, rest));
      await until(() => expect(client.received).toMatch(/^HTTP\/1.1 400 /));
    }
    expect(proxy.places).toEqual([]);
  });
});
