import { type ClientHttp2Session, type ClientHttp2Stream, connect } from "node:http2";
import { Socket } from "node:net";
import type { Destination } from "../gate.ts";
import { connectPromptly } from "./connect.ts";
import { endWhenDead } from "./http2-watchdog.ts";
import { HTTP2_CONNECTION_WINDOW, HTTP2_OPTIONS, POOL_IDLE_MS } from "./limits.ts";

/** Well before stream identifiers run out. */
const STREAMS_PER_SESSION = 2 ** 29;

export interface Borrower {
  readonly over: boolean;
  /** Gives the stream that it opened, if any. Must not throw. */
  open(link: Link): ClientHttp2Stream | undefined;
  unreachable(error: unknown): void;
  broken(error: unknown): void;
}

export class Http2Pool {
  private readonly links = new Map<string, Link[]>();

  borrow(destination: Destination, borrower: Borrower): void {
    if (borrower.over) return;
    const key = `${destination.host} ${destination.port}`;
    const link = this.links.get(key)?.find((each) => each.hasRoom) ?? this.add(key, destination);
    link.lend(borrower);
  }

  destroy(): void {
    for (const link of [...this.links.values()].flat()) link.destroy();
  }

  private add(key: string, destination: Destination): Link {
    const link: Link = new Link(destination, this, () => {
      const rest = this.links.get(key)?.filter((each) => each !== link) ?? [];
      if (rest.length > 0) this.links.set(key, rest);
      else this.links.delete(key);
    });
    this.links.set(key, [...(this.links.get(key) ?? []), link]);
    return link;
  }
}

/** One session with a destination. */
export class Link {
  readonly session: ClientHttp2Session;
  private readonly socket: Socket;
  private readonly idleTimer = setTimeout(() => this.closeIfIdle(), POOL_IDLE_MS);
  /** Borrowers wait for the peer's settings, which say how many streams it takes. */
  private waiting: Borrower[] = [];
  private limit: number | undefined;
  private streams = 0;
  private opened = 0;
  private finished = 0;
  /** By its GOAWAY, the peer has processed no later stream. */
  private lastStreamId = Number.POSITIVE_INFINITY;

  constructor(destination: Destination, pool: Http2Pool, onClose: () => void) {
    let failure: unknown;
    this.socket = connectPromptly(new Socket(), destination.host, destination.port);
    this.session = connect("http://pod", { ...HTTP2_OPTIONS, createConnection: () => this.socket });
    endWhenDead(this.session, this.socket);
    this.session.on("goaway", (_code: number, lastStreamId: number) => {
      this.lastStreamId = Math.min(this.lastStreamId, lastStreamId);
    });
    this.session.on("connect", () => {
      if (!this.session.destroyed) this.session.setLocalWindowSize(HTTP2_CONNECTION_WINDOW);
    });
    this.session.on("remoteSettings", ({ maxConcurrentStreams = Number.POSITIVE_INFINITY }) => {
      this.limit = Math.max(1, maxConcurrentStreams);
      for (const borrower of this.waiting.splice(0)) pool.borrow(destination, borrower);
    });
    this.session.on("error", (error) => {
      failure = error;
    });
    this.session.on("close", () => {
      clearTimeout(this.idleTimer);
      onClose();
      // They have sent nothing. But a peer that has spoken, and not in HTTP/2, will do no better next time.
      for (const borrower of this.waiting.splice(0)) {
        if (this.socket.bytesRead > 0) borrower.broken(failure);
        else borrower.unreachable(failure);
      }
    });
  }

  /** Node marks a session closed as soon as the peer sends GOAWAY. */
  get hasRoom(): boolean {
    if (this.session.closed || this.session.destroyed || this.opened >= STREAMS_PER_SESSION) return false;
    return this.limit === undefined || this.streams < this.limit;
  }

  /** Whether it has carried a request to its end. */
  get reused(): boolean {
    return this.finished > 0;
  }

  get disconnected(): boolean {
    return this.session.destroyed || this.socket.destroyed;
  }

  disowns({ id = 0 }: ClientHttp2Stream): boolean {
    return id > this.lastStreamId;
  }

  lend(borrower: Borrower): void {
    if (this.limit === undefined) {
      this.waiting.push(borrower);
      return;
    }
    const stream = borrower.open(this);
    if (!stream) return;
    this.streams++;
    this.opened++;
    stream.on("close", this.onStreamClose);
  }

  destroy(): void {
    this.session.destroy();
    this.socket.destroy();
  }

  private readonly onStreamClose = (): void => {
    this.finished++;
    if (--this.streams === 0) this.idleTimer.refresh();
  };

  private closeIfIdle(): void {
    this.waiting = this.waiting.filter((borrower) => !borrower.over);
    if (this.waiting.length > 0) this.idleTimer.refresh();
    else if (this.streams === 0) this.destroy();
  }
}
