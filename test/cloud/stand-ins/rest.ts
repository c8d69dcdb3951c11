// What the stand-ins for Google's REST APIs share.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { listen } from "../../../infra/platform/http/json-server.ts";

const CODES = { INVALID_ARGUMENT: 400, PERMISSION_DENIED: 403, NOT_FOUND: 404, ALREADY_EXISTS: 409, UNAVAILABLE: 503 };

/** An answer in the form of Google's errors. */
export function failure(status: keyof typeof CODES, message: string) {
  return { status: CODES[status], body: { error: { code: CODES[status], status, message } } };
}

export function ok(body: object) {
  return { status: 200, body };
}

/** Serves `answer({ method, path, body })` on loopback. */
export async function serveRest(answer) {
  const server = createServer(async (request, response) => {
    const [path] = request.url.split("?");
    const { status, body } = await text(request)
      .then((sent) => answer({ method: request.method, path, body: sent ? JSON.parse(sent) : undefined }))
      .catch((error) => failure("UNAVAILABLE", String(error)));
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  });
  // Clients close idle connections first, so that no request meets one that is closing.
  server.keepAliveTimeout = 0;
  const host = `127.0.0.1:${await listen(server, 0, "127.0.0.1")}`;
  return { host, stop: async () => server.close().closeAllConnections() };
}
