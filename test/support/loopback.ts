import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { KubernetesClient } from "../../infra/kubernetes/client.ts";
import { Login } from "../../infra/kubernetes/login.ts";
import { selfSignedCertificate } from "../../infra/platform/tls.ts";

/** A server for this test alone. `handle(request, response)` gets each request as it is kept in `requests`. */
export async function serve(handle, tls = undefined) {
  const seen = { requests: [], connections: 0 };
  const listener = async (incoming, response) => {
    const { method, url, headers } = incoming;
    const body = await text(incoming);
    const request = { method, url, headers, body: body ? JSON.parse(body) : undefined };
    seen.requests.push(request);
    handle(request, response);
  };
  const server = tls ? https.createServer(tls, listener) : http.createServer(listener);
  server.on("connection", () => seen.connections++);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return Object.assign(seen, { server, url: `${tls ? "https" : "http"}://127.0.0.1:${server.address().port}` });
}

export function reply(response, status, body) {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
}

export function clientFor(cluster, user = { token: "test-token" }) {
  const client = new KubernetesClient(new Login({ cluster, user }));
  onTestFinished(() => client.connection.close());
  return client;
}

/** A stand-in for the API server, over TLS, and a client that trusts it. */
export async function fakeApiServer(handle, user = undefined) {
  const tls = await selfSignedCertificate(["127.0.0.1"]);
  const served = await serve(handle, tls);
  const client = clientFor(
    { server: served.url, "certificate-authority-data": Buffer.from(tls.cert).toString("base64") },
    user,
  );
  return Object.assign(served, { client });
}
