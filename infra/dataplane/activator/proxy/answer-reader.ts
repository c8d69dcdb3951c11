import { CHUNKED, type RawHeaders } from "./headers.ts";
import { HEADER_BYTES } from "./limits.ts";

const [CR, LF] = [13, 10];
const STATUS_LINE = /^HTTP\/(\d\.\d) +(\d{3})(?: ([^\r\n]*))?\r?\n/;
const FOLD = /\r?\n[ \t]+/g;
/** A line without a valid name does not match, and so is dropped. */
const FIELD = /^([\w!#$%&'*+.^`|~-]+)[ \t]*:[ \t]*([^\r\n]*[^ \t\r\n])?/gm;
const CONTROL_CHARACTER = /[^\t\r\n -~\x80-\xff]|\r(?!\n)/;
/** Some endless streams claim 2^63 - 1 bytes. No count ever gets far enough for the rounding to matter. */
const LENGTH = /^\d{1,19}$/;
const CHUNK_SIZE = /^0*([\da-f]{1,13})[ \t]*(?:;|\r?\n)/i;
const CLOSE = /(?:^|[\s,])close(?:[\s,]|$)/i;
const KEEP_ALIVE = /(?:^|[\s,])keep-alive(?:[\s,]|$)/i;
/** No longer than the pool keeps a connection. */
const BRIEF_KEEP_ALIVE = /^timeout=[01]\b/;

/** Its text has no character that a header may not. */
export interface AnswerHead {
  status: number;
  reason: string;
  headers: RawHeaders;
}

type Part = "head" | "sized body" | "body until close" | "chunk size" | "chunk" | "chunk end" | "trailers" | "nothing";

/**
 * Reads one HTTP/1 answer, and forgives what Go's client does. That is safe only because the answer is framed anew for
 * the client, and its connection is used again only if its end was beyond doubt.
 */
export class AnswerReader {
  /** The last one. Interim heads are passed over, but for 101. */
  head: AnswerHead | undefined;
  trailers: RawHeaders = [];
  /** A 100 has come. */
  mayContinue = false;
  /** Whether the connection can take another request after it. */
  reusable = true;
  /** The pod will close the connection. */
  closing = false;
  readonly #toHead: boolean;
  #next: Part = "head";
  /** Of the sized body or the chunk. */
  #bytesLeft = 0;
  /** As much of a head, of trailers or of a line as has come. */
  #text = "";
  #lineIsBlank = true;
  /** Of the heads together, and after them of each line or the trailers. */
  #textBytes = 0;

  constructor(method: string) {
    this.#toHead = method === "HEAD";
  }

  get complete(): boolean {
    return this.#next === "nothing";
  }

  /** The pod has closed the connection in good order. Says whether that is what ends the answer. */
  end(): boolean {
    if (this.#next !== "body until close") return false;
    this.#next = "nothing";
    return true;
  }

  /** Gives the parts of the first `length` bytes that are body, without copying them. Throws if the answer is invalid. */
  read(bytes: Buffer, length: number): Buffer[] {
    const body: Buffer[] = [];
    let at = 0;
    while (at < length && this.#next !== "nothing") {
      if (this.#bytesLeft === 0) {
        at = this.#readText(bytes, at, length);
        continue;
      }
      const size = Math.min(this.#bytesLeft, length - at);
      body.push(bytes.subarray(at, at + size));
      at += size;
      this.#bytesLeft -= size;
      if (this.#bytesLeft === 0) this.#next = this.#next === "chunk" ? "chunk end" : "nothing";
    }
    if (at < length) this.reusable = false;
    return body;
  }

  /** Gives where it stopped. */
  #readText(bytes: Buffer, from: number, length: number): number {
    const toBlankLine = this.#next === "head" || this.#next === "trailers";
    let [at, ended, blank] = [from, false, this.#lineIsBlank];
    while (at < length && !ended) {
      const byte = bytes[at++];
      if (byte === LF) ended = blank || !toBlankLine;
      if (byte !== CR) blank = byte === LF;
    }
    this.#lineIsBlank = blank;
    this.#textBytes += at - from;
    if (this.#textBytes > HEADER_BYTES) throw new Error(`The answer's ${this.#next} is too large.`);
    const text = this.#text + bytes.toString("latin1", from, at);
    if (ended) this.#next = this.#after(text);
    else if (this.#next === "head" && this.#text.length < 5 && !"HTTP/".startsWith(text.slice(0, 5)))
      throw new Error("The answer is not HTTP.");
    this.#text = ended ? "" : text;
    if (ended && this.head) this.#textBytes = 0;
    return at;
  }

  #after(text: string): Part {
    switch (this.#next) {
      case "head":
        return this.#afterHead(text);
      case "chunk size":
        this.#bytesLeft = Number.parseInt(CHUNK_SIZE.exec(text)?.[1] ?? invalid("chunk size"), 16);
        return this.#bytesLeft > 0 ? "chunk" : "trailers";
      case "chunk end":
        return text === "\r\n" || text === "\n" ? "chunk size" : invalid("chunk");
      default:
        this.trailers = fieldsIn(text);
        return "nothing";
    }
  }

  #afterHead(text: string): Part {
    const line = STATUS_LINE.exec(text) ?? invalid("status line");
    const status = Number(line[2]);
    if (status < 100) invalid("status");
    if (status === 100) this.mayContinue = true;
    if (status < 200 && status !== 101) return "head";
    const headers = fieldsIn(text);
    const { length, coding, connection, brief } = takeFraming(headers);
    this.head = { status, reason: line[3] ?? "", headers };

    const kept = line[1] === "1.1" ? !CLOSE.test(connection) : KEEP_ALIVE.test(connection) && !CLOSE.test(connection);
    this.closing = !kept;
    this.reusable = kept && !brief && (coding === undefined || length === undefined);
    if (status !== 101) {
      if (this.#toHead || status === 204 || status === 304) return "nothing";
      if (coding !== undefined && CHUNKED.test(coding)) return "chunk size";
      if (coding === undefined && length !== undefined) {
        this.#bytesLeft = Number(length);
        return this.#bytesLeft > 0 ? "sized body" : "nothing";
      }
    }
    [this.reusable, this.closing] = [false, true];
    this.#bytesLeft = Number.POSITIVE_INFINITY;
    return "body until close";
  }
}

function fieldsIn(text: string): RawHeaders {
  if (CONTROL_CHARACTER.test(text)) invalid("header");
  const unfolded = text.replace(FOLD, " ");
  const fields: RawHeaders = [];
  for (let field = FIELD.exec(unfolded); field; field = FIELD.exec(unfolded))
    fields.push(field[1] ?? "", field[2] ?? "");
  return fields;
}

interface Framing {
  length: string | undefined;
  coding: string | undefined;
  connection: string;
  brief: boolean;
}

/** Also removes a length that is merely repeated. */
function takeFraming(headers: RawHeaders): Framing {
  const framing: Framing = { length: undefined, coding: undefined, connection: "", brief: false };
  let kept = 0;
  for (let at = 0; at < headers.length; at += 2) {
    const name = headers[at] ?? "";
    const value = headers[at + 1] ?? "";
    switch (name.toLowerCase()) {
      case "content-length":
        if (value === framing.length) continue;
        if (framing.length !== undefined || !LENGTH.test(value)) invalid("length");
        framing.length = value;
        break;
      case "transfer-encoding":
        if (value === "") continue;
        framing.coding = value;
        break;
      case "connection":
        framing.connection += `,${value}`;
        break;
      case "keep-alive":
        framing.brief = BRIEF_KEEP_ALIVE.test(value);
        break;
    }
    headers[kept++] = name;
    headers[kept++] = value;
  }
  if (kept < headers.length) headers.length = kept;
  return framing;
}

function invalid(part: string): never {
  throw new Error(`The answer has an invalid ${part}.`);
}
