import type { Socket } from "node:net";
import { Readable } from "node:stream";
import { type AnswerHead, AnswerReader } from "./answer-reader.ts";
import { batched } from "./batch.ts";
import { connectPromptly } from "./connect.ts";
import type { RawHeaders } from "./headers.ts";
import { FIRST_FLIGHT_BYTES, POD_CLOSES_WITHIN_MS } from "./limits.ts";
import { PodSocket } from "./pod-socket.ts";
import { Upload } from "./request-writer.ts";

export interface Answer {
  head: AnswerHead;
  /** All of it if it came with the head, and then it is valid only during the call. */
  body: Buffer | Readable;
  /** Once the body has ended. */
  trailers: RawHeaders;
}

/** How far the request had come when its connection was lost. */
export type Loss = "unreachable" | "unsent" | "cut off" | "broken";

/** Whose request a connection carries. */
export interface Caller {
  onConnected(connection: PodConnection): void;
  /** From now on the pod may have the request. */
  onSent(): void;
  onContinue(): void;
  onAnswer(answer: Answer): void;
  /** The socket is the caller's from then on. `early` came with the head. */
  onSwitch(head: AnswerHead, socket: Socket, early: Buffer): void;
  onLoss(loss: Loss, error: unknown): void;
}

/** What a connection tells its pool. */
export interface Keeper {
  keep(connection: PodConnection): void;
  /** The pod has closed a kept connection without notice, or sent something between requests. */
  distrust(): void;
}

interface Call {
  caller: Caller;
  reader: AnswerReader;
  /** Whether anything has come since the request. */
  heard: boolean;
  upload: Upload | undefined;
  /** Set if the body did not all come with the head. */
  streamed: (Answer & { body: Readable }) | undefined;
}

const NOTHING = Buffer.alloc(0);

/** An HTTP/1 connection to a pod, for one request after another. */
export class PodConnection {
  /** When its last request ended; 0 if it has had none. */
  restedAt = 0;
  readonly socket: PodSocket;
  readonly #keeper: Keeper;
  #state: "connecting" | "open" | "switched" | "closed" = "connecting";
  #call: Call | undefined;
  /** Whether the pod may have answered before all of the last body had left. */
  #mayBeSending = false;

  constructor(host: string, port: number, keeper: Keeper) {
    this.#keeper = keeper;
    this.socket = new PodSocket((bytes, length) => this.#onRead(bytes, length));
    connectPromptly(this.socket, host, port)
      .on("connect", () => {
        this.#state = "open";
        this.#call?.caller.onConnected(this);
        this.#call?.caller.onSent();
      })
      .on("end", () => this.#onEnd())
      .on("error", (error) => this.#lose(error))
      .on("close", () => this.#lose(undefined));
  }

  /** A body that came with its head leaves with it. */
  begin(caller: Caller, method: string, head: string): void {
    this.#call = { caller, reader: new AnswerReader(method), heard: false, upload: undefined, streamed: undefined };
    this.socket.cork();
    this.socket.write(head, "latin1");
    batched(this.#uncork);
    if (this.#state === "open") caller.onConnected(this);
  }

  /** To be called from `onConnected`, if the request has a body. */
  upload(chunked: boolean): Upload {
    const upload = new Upload(this.socket, chunked).on("finish", () => this.#restIfDone());
    if (this.#call) this.#call.upload = upload;
    return upload;
  }

  /** Ends the caller's request, if it is unfinished. */
  abandon(caller: Caller): void {
    if (this.#call?.caller === caller) this.close();
  }

  close(): void {
    this.#state = "closed";
    this.#call = undefined;
    this.socket.destroy();
  }

  /** Ends it between requests. A reset frees its port at once, but would drop what has not left. */
  discard(): void {
    if (!this.#mayBeSending && !this.socket.destroyed) this.socket.resetAndDestroy();
    this.close();
  }

  readonly #uncork = (): void => {
    this.socket.uncork();
    if (this.restedAt > 0) this.#call?.caller.onSent();
  };

  /** Whether a request on a kept connection still waits for its batch. */
  get #unsent(): boolean {
    return this.restedAt > 0 && !this.#call?.heard && this.socket.writableCorked > 0;
  }

  #onRead(bytes: Buffer, length: number): boolean {
    if (this.#state === "switched") return this.socket.push(Buffer.from(bytes.subarray(0, length)));
    const call = this.#call;
    // What comes between requests, or before one has left, must not be taken for its answer.
    if (!call || call.reader.complete || this.#unsent) {
      this.#lose(new Error("The pod sent something unasked."));
      return false;
    }
    const { caller, reader } = call;
    const couldContinue = reader.mayContinue;
    call.heard = true;
    let parts: Buffer[];
    try {
      parts = reader.read(bytes, length);
    } catch (error) {
      this.#lose(error);
      return false;
    }
    if (reader.mayContinue && !couldContinue) caller.onContinue();
    if (reader.head) this.#passOn(call, reader.head, parts);
    return true;
  }

  #passOn(call: Call, head: AnswerHead, parts: Buffer[]): void {
    const { caller, reader, streamed } = call;
    if (head.status === 101) {
      this.#state = "switched";
      this.#call = undefined;
      caller.onSwitch(head, this.socket, Buffer.concat(parts));
    } else if (!streamed && reader.complete) {
      this.#restIfDone();
      const body = parts.length > 1 ? Buffer.concat(parts) : (parts[0] ?? NOTHING);
      caller.onAnswer({ head, body, trailers: reader.trailers });
    } else {
      const read = () => this.#call === call && this.socket.resume();
      call.streamed = streamed ?? { head, body: new Readable({ read }), trailers: [] };
      if (parts.length > 0 && !call.streamed.body.push(Buffer.concat(parts))) this.socket.pause();
      if (!streamed) caller.onAnswer(call.streamed);
      this.#endStreamIfDone(call);
    }
  }

  #endStreamIfDone({ reader, streamed }: Call): void {
    if (!streamed || !reader.complete) return;
    this.#restIfDone();
    streamed.trailers = reader.trailers;
    streamed.body.push(null);
  }

  #restIfDone(): void {
    const call = this.#call;
    if (!call?.reader.complete || call.upload?.writableFinished === false) return;
    this.#call = undefined;
    this.#mayBeSending = (call.upload?.bytes ?? 0) > FIRST_FLIGHT_BYTES;
    if (this.socket.isPaused()) this.socket.resume();
    if (this.socket.writeError) this.close();
    else if (call.reader.closing) this.#awaitClose();
    else if (call.reader.reusable) {
      this.restedAt = performance.now();
      this.#keeper.keep(this);
    } else this.discard();
  }

  #awaitClose(): void {
    this.#state = "closed";
    const timer = setTimeout(() => this.close(), POD_CLOSES_WITHIN_MS);
    this.socket.once("close", () => clearTimeout(timer));
  }

  #onEnd(): void {
    const [call, { writeError }] = [this.#call, this.socket];
    // The pod has reset the connection, so what it sent may have been cut short.
    if (writeError) {
      this.socket.destroy(writeError);
      return;
    }
    if (call?.reader.end()) this.#endStreamIfDone(call);
    this.#lose(new Error("The pod closed the connection."));
  }

  #lose(error: unknown): void {
    const [state, call, unsent] = [this.#state, this.#call, this.#unsent];
    if (state === "switched" || state === "closed") return;
    this.close();
    const unannounced = this.restedAt > 0 && !call?.heard;
    if (unannounced) this.#keeper.distrust();
    if (!call || call.reader.complete) return;
    if (state === "connecting") call.caller.onLoss("unreachable", error);
    else call.caller.onLoss(unsent ? "unsent" : unannounced ? "cut off" : "broken", error);
  }
}
