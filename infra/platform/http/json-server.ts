import { once } from "node:events";
import type { IncomingMessage, RequestListener } from "node:http";
import type { Server } from "node:net";
import { messageOf } from "../../../shared/util/errors.ts";
import { parseJson } from "../../../shared/util/json.ts";
import { sizeText } from "../../../shared/util/limits.ts";
import type { Handler, HttpAnswer } from "./handler.ts";

const LARGEST_AT_ONCE = 4;
/** An ordinary request, which large ones must not crowd out. */
const SMALL_BODY_BYTES = 128 * 1024;
/** The kernel lowers it to its own limit. With Node's 511, the rest of a burst of connections waits seconds to be tried again. */
const BACKLOG = 65_535;

export interface JsonEndpoint {
  /** The answer for a caller who may not ask. It is given before the body is read. */
  turnAway(path: string, request: IncomingMessage): HttpAnswer | undefined;
  bodyLimit: number;
  handler: Handler;
}

export function jsonListener({ turnAway, bodyLimit, handler }: JsonEndpoint): RequestListener {
  const read = bodyReader(bodyLimit);
  const answer = async (request: IncomingMessage): Promise<HttpAnswer> => {
    const [path = ""] = (request.url ?? "").split("?");
    const refusal = turnAway(path, request);
    if (refusal) return refusal;
    const body = await read(request);
    return typeof body === "string" ? handler(path, parseJson(body)) : body;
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

/** Gives a body, or the refusal. The bodies that are arriving together may fill the memory of a few at the limit. */
function bodyReader(limit: number): (request: IncomingMessage) => Promise<string | HttpAnswer> {
  let held = 0;
  return async (request) => {
    const chunks: Buffer[] = [];
    let [size, kept] = [0, 0];
    try {
      // The excess is read and dropped: left unread, it would block the sender and the next request on its connection.
      for await (const chunk of request) {
        const isWhole = kept === size;
        size += chunk.length;
        const hasRoom = size <= SMALL_BODY_BYTES || held + chunk.length <= LARGEST_AT_ONCE * limit;
        if (isWhole && hasRoom && size <= limit) {
          chunks.push(chunk);
          [held, kept] = [held + chunk.length, size];
        } else [held, kept, chunks.length] = [held - kept, 0, 0];
      }
    } finally {
      held -= kept;
    }
    if (size > limit) return tooLarge(limit);
    return kept === size
      ? Buffer.concat(chunks).toString()
      : { status: 503, body: { error: "Too many large bodies at once." } };
  };
}

/** Gives the port, which the system chooses if `port` is 0. Without an address, listens on all. */
export async function listen(server: Server, port: number, address: string | undefined): Promise<number> {
  await once(server.listen({ port, host: address, backlog: BACKLOG }), "listening");
  const bound = server.address();
  return typeof bound === "object" && bound ? bound.port : port;
}
