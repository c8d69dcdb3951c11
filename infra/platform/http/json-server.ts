import { once } from "node:events";
import type { IncomingMessage, RequestListener } from "node:http";
import type { Server } from "node:net";
import { messageOf } from "../../../shared/util/errors.ts";
import { parseJson } from "../../../shared/util/json.ts";
import { sizeText } from "../../../shared/util/limits.ts";
import type { Handler, HttpAnswer } from "./handler.ts";

export interface JsonEndpoint {
  /** The answer for a caller who may not ask. It is given before the body is read. */
  turnAway(path: string, request: IncomingMessage): HttpAnswer | undefined;
  bodyLimit: number;
  handler: Handler;
}

export function jsonListener({ turnAway, bodyLimit, handler }: JsonEndpoint): RequestListener {
  const answer = async (request: IncomingMessage): Promise<HttpAnswer> => {
    const [path = ""] = (request.url ?? "").split("?");
    const refusal = turnAway(path, request);
    if (refusal) return refusal;
    const text = await readUpTo(bodyLimit, request);
    if (text === undefined) return tooLarge(bodyLimit);
    return handler(path, parseJson(text));
  };
  return (request, response) => {
    answer(request)
      .catch((error: unknown) => ({ status: 502, body: { error: messageOf(error) } }))
      .then(({ status, body }) =>
        response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body)),
      )
      .catch(() => response.destroy());
  };
}

export function tooLarge(limit: number): HttpAnswer {
  return { status: 413, body: { error: `The body is larger than ${sizeText(limit)}.` } };
}

async function readUpTo(limit: number, request: IncomingMessage): Promise<string | undefined> {
  const chunks: Buffer[] = [];
  let size = 0;
  // The excess is read and dropped: left unread, it would block the sender and the next request on its connection.
  for await (const chunk of request) {
    size += chunk.length;
    if (size <= limit) chunks.push(chunk);
  }
  return size > limit ? undefined : Buffer.concat(chunks).toString();
}

/** Gives the port, which the system chooses if `port` is 0. Without an address, listens on all. */
export async function listen(server: Server, port: number, address: string | undefined): Promise<number> {
  await once(server.listen(port, address), "listening");
  const bound = server.address();
  return typeof bound === "object" && bound ? bound.port : port;
}
