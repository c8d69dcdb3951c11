import type { Readable, Writable } from "node:stream";
import { messageOf } from "../../../shared/errors.ts";
import type { Log } from "../../../shared/log.ts";
import type { Destination } from "../gate.ts";
import type { Entry } from "./entry.ts";
import type { RawHeaders } from "./headers.ts";
import { IDLE, LATE, MALFORMED, NO_ANSWER, type Reply, UNKNOWN } from "./replies.ts";

const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** For errors that a "close" event follows. Without a listener they would end the process. */
export function ignore(): void {}

/** One request from its entry to its end: the place, the timeouts and the retries, in either protocol. */
export abstract class Exchange {
  over = false;
  protected answering = false;
  protected readonly entry: Entry;
  private readonly log: Log;
  private responseTimer: NodeJS.Timeout | undefined;
  private idleTimer: NodeJS.Timeout | undefined;

  constructor(entry: Entry, log: Log) {
    this.entry = entry;
    this.log = log;
  }

  protected abstract forward(destination: Destination): void;
  /** Ends whatever is unfinished on the pod's side. */
  protected abstract releasePod(): void;
  protected abstract reply(reply: Reply): void;
  /** Breaks off the answer so that the client cannot take it for complete. */
  protected abstract abortClient(): void;

  protected queue(): void {
    const { responseMs, idleMs } = this.entry.place.timeouts;
    this.responseTimer = setTimeout(expire, Math.min(responseMs, LONGEST_TIMER_MS), this, LATE);
    if (idleMs > 0) this.idleTimer = setTimeout(expire, Math.min(idleMs, LONGEST_TIMER_MS), this, IDLE);
    this.wait();
  }

  /** No byte has reached the destination, so another may be tried. */
  unreachable(error: unknown): void {
    if (this.over) return;
    this.log.debug({ ...this.entry.revision, error: messageOf(error) }, "could not connect");
    this.wait();
  }

  broken(error: unknown): void {
    this.fail(NO_ANSWER, error);
  }

  fail(reply: Reply, error?: unknown): void {
    if (this.over) return;
    this.log.debug({ ...this.entry.revision, error: messageOf(error ?? reply.body.trim()) }, "request failed");
    this.finish();
    if (this.answering) this.abortClient();
    else this.reply(reply);
  }

  protected finish(): void {
    if (this.over) return;
    this.over = true;
    clearTimeout(this.responseTimer);
    clearTimeout(this.idleTimer);
    this.idleTimer = undefined;
    this.releasePod();
    this.entry.place.leave();
  }

  protected answerBegan(): void {
    this.answering = true;
    clearTimeout(this.responseTimer);
    this.idleTimer?.refresh();
  }

  protected headersFor(destination: Destination, peer: string | undefined): RawHeaders {
    const { head, revision } = this.entry;
    return destination.replica ? head.towardsReplica(revision) : head.towardsPod(peer);
  }

  /** Copies with back-pressure, but leaves the ending to the caller. Once the exchange is over, the rest is dropped. */
  protected pump(from: Readable, to: Writable, towards: "client" | "pod"): void {
    from.on("data", (chunk: Buffer) => {
      if (this.over || to.writableEnded) return;
      if (towards === "client") this.idleTimer?.refresh();
      if (!to.write(chunk)) from.pause();
    });
    to.on("drain", () => from.resume());
  }

  private wait(): void {
    this.entry.place.wait((destination) => {
      if (this.over) return;
      if (!destination) return this.fail(UNKNOWN);
      try {
        this.forward(destination);
      } catch (error) {
        this.fail(MALFORMED, error);
      }
    });
  }
}

function expire(exchange: Exchange, reply: Reply): void {
  exchange.fail(reply);
}
