import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { listen } from "../../../infra/platform/http/json-server.ts";

const CONNECT_ALL = `
  const [port, count] = process.argv.slice(1).map(Number);
  const connected = () => require("node:events").once(require("node:net").connect(port, "127.0.0.1"), "connect");
  Promise.all(Array.from({ length: count }, connected)).then(({ length }) => {
    console.log(length);
    process.exit();
  });`;

test.runIf(process.platform === "linux")("a burst of connections waits for a server that is busy", async () => {
  const server = createServer((socket) => socket.destroy());
  onTestFinished(() => server.close());
  const port = await listen(server, 0, "127.0.0.1");
  const count = Math.min(900, Number(readFileSync("/proc/sys/net/core/somaxconn", "utf8")));
  // This process accepts nothing until the other has ended.
  const output = execFileSync(process.execPath, ["-e", CONNECT_ALL, `${port}`, `${count}`], { timeout: 30_000 });
  expect(Number(output)).toBe(count);
});
