import { type IncomingMessage, type ServerResponse, STATUS_CODES } from "node:http";
import type { Socket } from "node:net";
import { CLUSTER_LOCAL_DOMAIN } from "../../../../shared/api/names.ts";
import type { Destination } from "../gate.ts";
import type { AnswerHead } from "./answer-reader.ts";
import type { Entry } from "./entry.ts";
import { type Commons, Exchange } from "./exchange.ts";
import { answerHeaders, type RawHeaders } from "./headers.ts";
import type { Http1Pool } from "./http1-pool.ts";
import type { Answer, Caller, Loss, PodConnection } from "./pod-connection.ts";
import type { Reply } from "./replies.ts";
import { requestHead } from "./request-writer.ts";

// Writing this sends the head. flushHeaders() would too, but it re-encodes bytes beyond ASCII.
const NOTHING = Buffer.alloc(0);

// Some servers refuse a request with any other method unless it has a length.
const BODILESS_METHODS = new Set(["GET", "HEAD", "DELETE", "OPTIONS", "TRACE"]);

export function replyHttp1(response: ServerResponse, { status, headers, body }: Reply): void {
  try {
    response.writeHead(status, STATUS_CODES[status], headers).end(body);
  } catch {
    response.destroy();
  }
}

export class Http1Exchange extends Exchange implements Caller {
  protected readonly method: string;
  protected readonly request: IncomingMessage;
  protected readonly response: ServerResponse;
  protected readonly client: Socket;
  private readonly pool: Http1Pool;
  private connection: PodConnection | undefined;
  private attempts = 0;

  constructor(entry: Entry, commons: Commons, pool: Http1Pool, response: ServerResponse) {
    super(entry, commons);
    this.method = response.req.method ?? "";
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
    const { chunked, length = "0" } = this.entry.head;
    this.queue(chunked || length !== "0" ? this.request : undefined);
  }

  protected forward(destination: Destination): void {
    const headers = this.headersFor(destination, this.entry.record.peer.remoteAddress);
    this.completeHeaders(headers);
    const head = requestHead(this.method, this.request.url ?? "", headers);
    this.connection = this.pool.take(destination, this.attempts++ === 0 && this.idempotent);
    this.connection.begin(this, this.method, head);
  }

  private completeHeaders(headers: RawHeaders): void {
    const { head, revision } = this.entry;
    if (head.host === undefined) headers.push("Host", `${revision.name}.${revision.namespace}.${CLUSTER_LOCAL_DOMAIN}`);
    if (!head.chunked && head.length === undefined && !BODILESS_METHODS.has(this.method)) {
      headers.push("Content-Length", "0");
    }
    this.addHopHeaders(headers);
  }

  protected addHopHeaders(headers: RawHeaders): void {
    headers.push("Connection", "keep-alive");
  }

  onConnected(connection: PodConnection): void {
    const { body } = this;
    if (!body) return;
    const upload = connection.upload(this.entry.head.chunked);
    body.sendTo(upload, () => {
      try {
        upload.endWith(this.request.rawTrailers);
      } catch (error) {
        this.broken(error);
      }
    });
  }

  onSent(): void {
    // HTTP/1 has no way to say that a request was not processed.
    if (!this.idempotent) this.body?.forget();
  }

  onContinue(): void {
    if (this.body && this.request.httpVersionMinor > 0) this.response.writeContinue();
  }

  onLoss(loss: Loss, error: unknown): void {
    if (loss === "unreachable") this.unreachable(error);
    else if (loss === "unsent") this.refused();
    else if (loss === "cut off") this.cutOff(error);
    else this.broken(error);
  }

  onSwitch(_head: AnswerHead, pod: Socket, _early: Buffer): void {
    pod.destroy();
    this.broken("The status was 101.");
  }

  onAnswer(answer: Answer): void {
    const { response } = this;
    const { head, body } = answer;
    const { status } = head;
    const mayBeChunked =
      this.request.httpVersionMinor > 0 && this.method !== "HEAD" && status !== 204 && status !== 304;
    try {
      response.writeHead(status, head.reason, answerHeaders(this.entry.record.passBack(head.headers), mayBeChunked));
    } catch (error) {
      this.broken(error);
      return;
    }
    this.answerBegan(status, head.headers);
    this.responded();
    if (this.over) return;
    if (Buffer.isBuffer(body)) {
      this.entry.record.answerBytes += body.length;
      // As text it is a copy, and leaves in one piece with the head.
      this.endAnswer(answer.trailers, body.toString("latin1"));
      return;
    }
    response.write(NOTHING);
    this.pump(body, response, "client");
    body.on("end", () => this.endAnswer(answer.trailers, ""));
  }

  private endAnswer(trailers: RawHeaders, rest: string): void {
    const { response } = this;
    if (this.over) return;
    if (trailers.length > 0) response.addTrailers(pairs(trailers));
    response.end(rest, "latin1");
    if (!response.writableFinished) this.awaitClient();
  }

  protected releasePod(): void {
    this.connection?.abandon(this);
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
