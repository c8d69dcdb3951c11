import { once } from "node:events";
import http, { type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import { RegistryError } from "../../shared/ports/registry.ts";
import { LIMITS, sizeText } from "../../shared/util/limits.ts";
import type { Zone } from "./addresses.ts";
import { afterContact, type Destination, type Dialer, refusal } from "./dial.ts";

const MAX_REDIRECTS = 5;
const REDIRECTS = [301, 302, 303, 307, 308];

export interface Call extends Destination {
  method: "HEAD" | "GET" | "POST";
  accept: string;
  authorization?: string;
  form?: URLSearchParams;
}

export interface Answer {
  status: number;
  headers: IncomingHttpHeaders;
  /** Empty unless the status is 200. */
  body: Buffer;
  /** Who answered, after any redirects. */
  url: URL;
  zone: Zone;
  /** The zone of the server that was asked first. */
  firstZone: Zone;
  /** Whether any redirect left the origin that was asked, even if a later one came back. */
  foreign: boolean;
}

/** HTTP for one resolution, with every redirect checked. */
export class Transport {
  readonly #dialer: Dialer;
  readonly #deadline: AbortSignal;

  constructor(dialer: Dialer, deadline: AbortSignal) {
    this.#dialer = dialer;
    this.#deadline = deadline;
  }

  async send(first: Call): Promise<Answer> {
    const label = `the target of a redirect from ${first.label}`;
    let call = first;
    let answer = await this.#exchange(call);
    const firstZone = answer.zone;
    let foreign = false;
    for (let redirects = 0; REDIRECTS.includes(answer.status); redirects++) {
      if (redirects === MAX_REDIRECTS) throw refusal(label, `there were more than ${MAX_REDIRECTS} redirects`);
      const url = onwardUrl(answer.headers.location, call.url, label);
      foreign ||= url.origin !== first.url.origin;
      call = { ...call, url, label, limit: answer.zone, hasFallback: false };
      if (foreign) call.authorization = undefined;
      if (call.form && (foreign || answer.status < 307)) call = { ...call, method: "GET", form: undefined };
      answer = await this.#exchange(call).catch(afterContact);
    }
    return { ...answer, firstZone, foreign };
  }

  async #exchange(call: Call): Promise<Omit<Answer, "firstZone" | "foreign">> {
    const { url, method, label } = call;
    const { socket, zone } = await this.#dialer.dial(call);
    try {
      const request = http.request({
        createConnection: () => socket,
        method,
        path: url.pathname + url.search,
        headers: headersOf(call),
        signal: this.#deadline,
      });
      // Node ends a request that is answered with an upgrade without any error.
      request.on("error", () => {}).on("upgrade", () => request.emit("error", new Error("Not HTTP.")));
      request.end(call.form?.toString());
      const [response] = (await once(request, "response", { signal: this.#deadline })) as [IncomingMessage];
      const { statusCode: status = 0, headers } = response;
      return { status, headers, body: status === 200 ? await readBody(response, label) : Buffer.alloc(0), url, zone };
    } catch (error) {
      if (error instanceof RegistryError) throw error;
      throw new RegistryError("unavailable", `No complete answer came from ${label}. Check that it is healthy.`);
    } finally {
      socket.destroy();
    }
  }
}

/** The URL to which the server at `from` sends the client, by a redirect or as its token realm. */
export function onwardUrl(text: string | undefined, from: URL, label: string): URL {
  const url = text && URL.canParse(text, from.href) ? new URL(text, from) : undefined;
  if (url?.protocol !== "https:" && url?.protocol !== "http:") throw refusal(label, "it has no valid HTTP URL");
  if (url.protocol === "http:" && from.protocol === "https:") throw refusal(label, "it goes from HTTPS to plain HTTP");
  return url;
}

export function unexpected({ status }: Answer, label: string): RegistryError {
  const advice = status === 429 ? "Wait, or use an account with a higher rate limit" : "Check that it is healthy";
  // An outage answers with now one 5xx and now another, and each new message is a status write.
  const what = status >= 500 ? "a server error" : `HTTP status ${status}`;
  return new RegistryError("unavailable", `The answer from ${label} was ${what}. ${advice}.`);
}

function headersOf({ url, accept, authorization, form }: Call): http.OutgoingHttpHeaders {
  return {
    host: url.host,
    "user-agent": "knap",
    accept,
    ...(authorization && { authorization }),
    ...(form && { "content-type": "application/x-www-form-urlencoded" }),
  };
}

async function readBody(response: AsyncIterable<Buffer>, label: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of response) {
    size += chunk.length;
    if (size > LIMITS.registryAnswerBytes) {
      const message = `The answer from ${label} is over ${sizeText(LIMITS.registryAnswerBytes)}. Name the image by its digest instead.`;
      throw new RegistryError("refused", message);
    }
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
