import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { selfSignedCertificate } from "../../../infra/platform/tls.ts";
import { HttpImageRegistry } from "../../../infra/registry/registry.ts";
import { parseImageReference } from "../../../shared/util/text/image.ts";

export const digest = `sha256:${"a".repeat(64)}`;
export const secret = { username: "alice", password: "hunter2" };
export const basic = `Basic ${btoa("alice:hunter2")}`;
export const PUBLIC = "203.0.113.1";

export const found = { headers: { "docker-content-digest": digest } };
export const redirect = (location, status = 307) => ({ status, headers: { location } });
export const challenge = (header) => ({ status: 401, headers: { "www-authenticate": header } });
export const realm = (url) => challenge(`Bearer realm="${url}",service="test"`);
export const token = { body: '{"token":"granted"}' };
/** A site that answers `otherwise` until it is shown this Authorization header. */
export const wants = (header, otherwise) => (request) => (request.authorization === header ? found : otherwise);

/**
 * A pretended internet. `sites` maps an origin to its answer, or to a function from a request to one; no answer is
 * silence. `dns` maps a name to its addresses, or to a function that gives them; any other name is public.
 * Whatever address the client dials, it reaches only this test's servers on loopback, so a broken guard harms nobody.
 */
export async function internet(sites, { dns = {}, ...options } = {}) {
  const requests = [];
  const dialled = [];
  const origins = Object.keys(sites).map((origin) => new URL(origin));
  const tls = await selfSignedCertificate(["unused.test", ...origins.map(({ hostname }) => hostname)]);
  const ports = new Map();
  for (const { protocol, port } of origins) {
    const listener = async (incoming, response) => {
      const { method, url: path, headers } = incoming;
      const origin = `${protocol}//${headers.host}`;
      const request = { method, origin, path, authorization: headers.authorization, body: await text(incoming) };
      requests.push(request);
      const answer = typeof sites[origin] === "function" ? sites[origin](request) : sites[origin];
      if (answer) response.writeHead(answer.status ?? 200, answer.headers).end(answer.body);
    };
    const server = protocol === "https:" ? https.createServer(tls, listener) : http.createServer(listener);
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => server.close().closeAllConnections());
    ports.set(Number(port || (protocol === "https:" ? 443 : 80)), server.address().port);
  }
  const registry = new HttpImageRegistry({
    ca: tls.cert,
    ...options,
    lookup: async (host) => (typeof dns[host] === "function" ? dns[host]() : (dns[host] ?? [PUBLIC])),
    connect: (address, port) => {
      dialled.push(address);
      const open = ports.has(port) && !options.down?.(address, port);
      return open ? net.connect(ports.get(port), "127.0.0.1") : new net.Socket().destroy(new Error("refused"));
    },
  });
  const resolve = (name, credentials = [], timeoutMs = 30_000) =>
    registry.digestOf(parseImageReference(name), credentials, timeoutMs);
  const failure = (...args) =>
    resolve(...args).then(
      (value) => Promise.reject(new Error(`It resolved to ${value}.`)),
      ({ kind, message }) => `${kind}: ${message}`,
    );
  return { requests, dialled, resolve, failure };
}
