import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import {
  createServer as createHttp2Server,
  type Http2Server,
  type IncomingHttpHeaders,
  type ServerHttp2Session,
  type ServerHttp2Stream,
} from "node:http2";
import { createServer as createTcpServer, type Socket } from "node:net";
import { messageOf } from "../../../shared/errors.ts";
import type { Log } from "../../../shared/log.ts";
import { listen } from "../../http/json-server.ts";
import type { Gate } from "../gate.ts";
import { enter } from "./entry.ts";
import { ignore } from "./exchange.ts";
import { type RawHeaders, RequestHead } from "./headers.ts";
import { Http1Exchange, replyHttp1 } from "./http1.ts";
import { Http1Pool } from "./http1-pool.ts";
import { Http2Exchange, replyHttp2 } from "./http2.ts";
import { Http2Pool } from "./http2-pool.ts";
import { HEADER_BYTES, HTTP2_CONNECTION_WINDOW, HTTP2_OPTIONS } from "./limits.ts";
import { NO_CONNECT } from "./replies.ts";
import { ChoosyRequest, lastResponseOn, UpgradeExchange } from "./upgrade.ts";

export interface ProxyPorts {
  http1: number;
  h2c: number;
}

export interface ProxyOptions {
  gate: Gate;
  /** Without one, listens on all. */
  address?: string;
  /** Port 0 takes a free one. */
  ports: ProxyPorts;
  log: Log;
}

export interface Proxy {
  ports: ProxyPorts;
  /** Asks clients to take their next request to a new connection, which may lead to another replica. */
  windDown(): void;
  /** Stops listening and destroys every connection, to clients and to pods. */
  close(): void;
}

const HTTP2_PREFACE = "PRI * HTTP/2.0";

// Idle connections are never closed from this side, so only TCP can find a peer that has vanished.
const TCP_OPTIONS = { noDelay: true, keepAlive: true, keepAliveInitialDelay: 60_000 };

export async function startProxy({ gate, address, ports, log }: ProxyOptions): Promise<Proxy> {
  const http1Pool = new Http1Pool();
  const http2Pool = new Http2Pool();
  const http1 = http1Server(gate, log, http1Pool);
  const http2 = http2Server(gate, log, http2Pool);
  const either = createTcpServer(TCP_OPTIONS, (socket) => handOver(socket, http1, http2));
  const listeners = [http1, either];

  const clients = new Set<Socket>();
  const track = (socket: Socket) => {
    if (!clients.has(socket)) clients.add(socket.on("close", () => clients.delete(socket)));
  };
  for (const listener of listeners) listener.on("connection", track);
  const sessions = new Set<ServerHttp2Session>();
  http2.on("session", (session) => sessions.add(session.on("close", () => sessions.delete(session))));
  const windDown = (): void => {
    for (const event of ["request", "checkContinue"]) {
      http1.prependListener(event, (_request: IncomingMessage, response: ServerResponse) => {
        response.shouldKeepAlive = false;
      });
    }
    for (const session of sessions) session.close();
  };
  const close = (): void => {
    for (const listener of listeners) listener.close();
    for (const socket of clients) socket.destroy();
    http1Pool.destroy();
    http2Pool.destroy();
  };

  try {
    const bound = {
      http1: await listen(http1, ports.http1, address),
      h2c: await listen(either, ports.h2c, address),
    };
    for (const listener of listeners) {
      listener.on("error", (error) => log.warn({ error: messageOf(error) }, "could not accept a connection"));
    }
    return { ports: bound, windDown, close };
  } catch (error) {
    close();
    throw error;
  }
}

function http1Server(gate: Gate, log: Log, pool: Http1Pool): Server {
  const admit = (request: IncomingMessage) => enter(gate, new RequestHead(request.rawHeaders, false), "http1");
  const onRequest = (request: IncomingMessage, response: ServerResponse) => {
    const entry = admit(request);
    if ("place" in entry) new Http1Exchange(entry, log, pool, response).start();
    else replyHttp1(response, entry);
  };
  const server: Server = createServer({
    ...TCP_OPTIONS,
    IncomingMessage: ChoosyRequest,
    maxHeaderSize: HEADER_BYTES,
    requestTimeout: 0,
    headersTimeout: 0,
    keepAliveTimeout: 0,
  });
  // Beyond a count Node drops headers silently, even those that frame the body.
  server.maxHeadersCount = 0;
  // Whether an expectation is met is for the pod to say.
  server.on("request", onRequest).on("checkContinue", onRequest).on("checkExpectation", onRequest);
  server.on("upgrade", (request, _socket, early) => {
    const response = lastResponseOn(request);
    if (!response) return;
    const entry = admit(request);
    if ("place" in entry) new UpgradeExchange(entry, log, pool, response).startWith(early);
    else replyHttp1(response, entry);
  });
  return server.on("connect", (request) => {
    const response = lastResponseOn(request);
    if (response) replyHttp1(response, NO_CONNECT);
  });
}

function http2Server(gate: Gate, log: Log, pool: Http2Pool): Http2Server {
  const server = createHttp2Server(HTTP2_OPTIONS);
  server.on("session", (session) => session.setLocalWindowSize(HTTP2_CONNECTION_WINDOW));
  server.on("stream", (client: ServerHttp2Stream, headers: IncomingHttpHeaders, _: number, raw: RawHeaders = []) => {
    client.on("error", ignore);
    if (client.closed || client.destroyed) return;
    const entry = headers[":method"] === "CONNECT" ? NO_CONNECT : enter(gate, new RequestHead(raw, true), "h2c");
    if ("place" in entry) new Http2Exchange(entry, log, pool, client, headers).start();
    else replyHttp2(client, entry);
  });
  return server;
}

/** Reads just enough to tell the protocol, and puts it back. */
function handOver(socket: Socket, http1: Server, http2: Http2Server): void {
  let seen = Buffer.alloc(0);
  const onData = (chunk: Buffer) => {
    seen = Buffer.concat([seen, chunk]);
    const start = seen.toString("latin1", 0, HTTP2_PREFACE.length);
    if (start !== HTTP2_PREFACE && HTTP2_PREFACE.startsWith(start)) return;
    socket.off("data", onData).pause().unshift(seen);
    if (start === HTTP2_PREFACE) {
      http2.emit("connection", socket);
      return;
    }
    socket.allowHalfOpen = true;
    http1.emit("connection", socket);
    socket.resume();
  };
  socket.on("error", ignore).on("data", onData);
}
