import {
  type ClientRequest,
  type IncomingMessage,
  type OutgoingMessage,
  type ServerResponse,
  STATUS_CODES,
  request as send,
} from "node:http";
import type { Socket } from "node:net";
import { CLUSTER_LOCAL_DOMAIN } from "../../../shared/api/names.ts";
import type { Log } from "../../../shared/log.ts";
import type { Destination } from "../gate.ts";
import type { Entry } from "./entry.ts";
import { Exchange } from "./exchange.ts";
import { answerHeaders, type RawHeaders } from "./headers.ts";
import type { Http1Pool } from "./http1-pool.ts";
import { HEADER_BYTES } from "./limits.ts";
import type { Reply } from "./replies.ts";

// Writing this sends the head. flushHeaders() would too, but it re-encodes bytes beyond ASCII.
export const NOTHING = Buffer.alloc(0);

// Node chunks a request with any other method unless it is given a length.
const BODILESS_METHODS = new Set(["GET", "HEAD", "DELETE", "OPTIONS", "TRACE"]);

export function replyHttp1(response: ServerResponse, { status, headers, body }: Reply): void {
  try {
    response.writeHead(status, STATUS_CODES[status], headers).end(body);
  } catch {
    response.destroy();
  }
}

export class Http1Exchange extends Exchange {
  protected readonly request: IncomingMessage;
  protected readonly response: ServerResponse;
  protected readonly client: Socket;
  private readonly pool: Http1Pool;
  private outgoing: ClientRequest | undefined;
  private answer: IncomingMessage | undefined;

  constructor(entry: Entry, log: Log, pool: Http1Pool, response: ServerResponse) {
    super(entry, log);
    this.pool = pool;
    this.request = response.req;
    this.response = response;
    this.client = response.req.socket;
  }

  start(): void {
    const { response, client } = this;
    const finish = () => this.finish();
    response.on("close", finish).on("error", finish);
    if (!response.socket) {
      // A pipelined answer that waits for its turn is not told when the connection closes.
      client.setMaxListeners(0).on("close", finish);
      response.on("close", () => client.off("close", finish));
    }
    this.queue();
  }

  protected forward(destination: Destination): void {
    const { host, port } = destination;
    const { method, url: path } = this.request;
    const headers = this.headersFor(destination, this.client.remoteAddress);
    this.completeHeaders(headers);
    const outgoing = send({ agent: this.pool, host, port, method, path, headers, maxHeaderSize: HEADER_BYTES });
    outgoing.maxHeadersCount = 0;
    this.outgoing = outgoing;
    let connected = false;
    const onConnect = () => {
      connected = true;
      if (!this.over) this.sendRequest(outgoing);
    };
    const onLoss = (error?: Error) => {
      if (this.outgoing !== outgoing || this.answer?.complete) return;
      if (connected) {
        this.broken(error);
        return;
      }
      this.outgoing = undefined;
      this.unreachable(error);
    };
    outgoing.on("error", onLoss).on("close", onLoss);
    outgoing.on("response", (answer) => this.onAnswer(answer));
    if (outgoing.reusedSocket) onConnect();
    else outgoing.on("socket", (socket) => (socket.connecting ? socket.once("connect", onConnect) : onConnect()));
  }

  protected completeHeaders(headers: RawHeaders): void {
    const { head, revision } = this.entry;
    if (head.host === undefined) headers.push("Host", `${revision.name}.${revision.namespace}.${CLUSTER_LOCAL_DOMAIN}`);
    if (!head.chunked && head.length === undefined && !BODILESS_METHODS.has(this.request.method ?? "")) {
      headers.push("Content-Length", "0");
    }
  }

  protected sendRequest(outgoing: ClientRequest): void {
    const { request } = this;
    const { chunked, length = "0" } = this.entry.head;
    if (!chunked && length === "0") {
      outgoing.end();
      return;
    }
    if (request.httpVersionMinor > 0) {
      outgoing.once("continue", () => {
        if (!this.over) this.response.writeContinue();
      });
    }
    if (request.readableLength === 0) outgoing.write(NOTHING);
    this.pump(request, outgoing, "pod");
    request.on("end", () => this.endLike(request, outgoing));
  }

  /** The connection is no longer the request's, so the request's end means nothing. */
  protected handOver(): void {
    this.outgoing = undefined;
  }

  private onAnswer(answer: IncomingMessage): void {
    this.answer = answer;
    const { statusCode: status = 0, statusMessage, rawHeaders } = answer;
    if (this.over) return;
    if (status < 200) {
      this.broken(`The status was ${status}.`);
      return;
    }
    const { method, httpVersionMinor } = this.request;
    const mayBeChunked = httpVersionMinor > 0 && method !== "HEAD" && status !== 204 && status !== 304;
    try {
      this.response.writeHead(status, statusMessage, answerHeaders(rawHeaders, mayBeChunked));
    } catch (error) {
      this.broken(error);
      return;
    }
    this.answerBegan();
    // By then the rest of the packet is parsed, and a short answer can leave in one write.
    process.nextTick(() => this.sendAnswer(answer));
  }

  private sendAnswer(answer: IncomingMessage): void {
    const { response } = this;
    if (this.over) return;
    if (answer.complete) {
      for (let chunk: unknown = answer.read(); chunk !== null; chunk = answer.read()) response.write(chunk);
      this.endLike(answer, response);
      return;
    }
    response.write(NOTHING);
    this.pump(answer, response, "client");
    answer.on("end", () => this.endLike(answer, response));
  }

  private endLike({ rawTrailers }: IncomingMessage, to: OutgoingMessage): void {
    if (this.over) return;
    try {
      if (rawTrailers.length > 0) to.addTrailers(pairs(rawTrailers));
      to.end();
    } catch (error) {
      this.broken(error);
    }
  }

  protected releasePod(): void {
    if (this.answer?.complete && this.outgoing?.writableFinished) this.answer.resume();
    else this.outgoing?.destroy();
    // Left unread, the rest of the body would block the next request on the connection.
    if (!this.request.complete || this.request.isPaused()) this.request.resume();
  }

  protected reply(reply: Reply): void {
    replyHttp1(this.response, reply);
  }

  protected abortClient(): void {
    // To an HTTP/1.0 client an orderly close means that the body is complete.
    if (this.request.httpVersionMinor === 0 && !this.client.destroyed) this.client.resetAndDestroy();
    else this.response.destroy();
  }
}

function pairs(raw: RawHeaders): [string, string][] {
  return raw.flatMap((name, at): [string, string][] => (at % 2 === 0 ? [[name, raw[at + 1] ?? ""]] : []));
}
