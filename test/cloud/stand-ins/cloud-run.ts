// A STAND-IN for Cloud Run's front end: one function's URL, with TLS if asked. It checks no token.

import http from "node:http";
import https from "node:https";
import { buffer } from "node:stream/consumers";
import { listen } from "../../../infra/platform/http/json-server.ts";
import { parseJson } from "../../../shared/util/json.ts";

/**
 * Passes requests on to `socketPath`. In `requests`, one that the function has yet to answer has no status.
 *
 * The emulator makes only two pushes at a time, where Pub/Sub makes thousands, so two that hang would stop the rest.
 * A push to a path in `acknowledgeEarly` is therefore answered at once, while the function goes on with it.
 */
export async function startFront(socketPath: string, tls = undefined) {
  const requests = [];
  const acknowledgeEarly = new Set<string>();

  async function forward({ method, url: path, headers }, body) {
    const seen = { path, body: parseJson(body.toString()), status: undefined };
    requests.push(seen);
    const answer = await new Promise<http.IncomingMessage>((resolve, reject) => {
      http.request({ socketPath, method, path, headers, agent: false }, resolve).on("error", reject).end(body);
    });
    seen.status = answer.statusCode;
    return { status: answer.statusCode, body: await buffer(answer) };
  }

  async function listener(request, response) {
    const answering = buffer(request)
      .then((body) => forward(request, body))
      .catch(() => ({ status: 502 }));
    if (acknowledgeEarly.has(request.url)) return void request.on("end", () => response.writeHead(204).end());
    const { status, body } = await answering;
    response.writeHead(status, { "content-type": "application/json" }).end(body);
  }

  const server = tls ? https.createServer(tls, listener) : http.createServer(listener);
  server.keepAliveTimeout = 0;
  const url = `${tls ? "https" : "http"}://127.0.0.1:${await listen(server, 0, "127.0.0.1")}`;
  return { url, requests, acknowledgeEarly, stop: () => server.close().closeAllConnections() };
}
