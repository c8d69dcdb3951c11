import { Socket } from "node:net";
import { TOKEN } from "./headers.ts";
import { HEADER_BYTES } from "./limits.ts";

const END_OF_HEAD = /\n\r?\n/g;
const INTERIM = /^\S+ +1(?!01)\d\d/;

/** An HTTP/1 connection to a pod. It tidies the head of each answer, where Go forgives more than Node's parser does. */
export class PodSocket extends Socket {
  /** Whether anything has come since the request. */
  heard = false;
  /** As much of the head as has come; undefined once it has been passed on. */
  #head: string | undefined = "";
  /** Its last few characters, where its end may begin. */
  #tail = "";
  #resting = false;
  readonly #onUnasked: () => void;

  /** `onUnasked` is called if the pod closes it, or sends something, between requests. */
  constructor(onUnasked: () => void) {
    super();
    this.#onUnasked = onUnasked;
  }

  /** Whatever comes now must not be taken for the next request's answer. */
  rest(): void {
    this.#resting = true;
  }

  expectAnswer(): void {
    this.#resting = false;
    this.heard = false;
    this.#head = this.#tail = "";
  }

  override push(chunk: Buffer | null): boolean {
    if (this.#resting) {
      this.#onUnasked();
      this.destroy();
      return false;
    }
    if (chunk === null) return super.push(null);
    this.heard = true;
    if (this.#head === undefined) return super.push(chunk);

    const text = chunk.toString("latin1");
    const before = this.#head;
    const searched = this.#tail + text;
    END_OF_HEAD.lastIndex = 0;
    if (END_OF_HEAD.test(searched)) {
      const end = END_OF_HEAD.lastIndex - this.#tail.length;
      const head = before + text.slice(0, end);
      const tidied = tidy(head);
      this.#head = INTERIM.test(head) ? "" : undefined;
      this.#tail = "";
      if (tidied === head && before === "" && this.#head === undefined) return super.push(chunk);
      const room = super.push(Buffer.from(tidied, "latin1"));
      return end < chunk.length ? this.push(chunk.subarray(end)) : room;
    }
    this.#head = before + text;
    this.#tail = searched.slice(-2);
    if (this.#head.length <= HEADER_BYTES && (before.length > 5 || "HTTP/".startsWith(this.#head.slice(0, 5))))
      return true;
    // The parser says what is wrong with it.
    this.#head = undefined;
    return super.push(Buffer.from(before + text, "latin1"));
  }
}

/** Ends lines with CRLF, unfolds fields, and drops those without a valid name and a length that is merely repeated. */
function tidy(head: string): string {
  const [status = "", ...lines] = head.replace(/\r?\n[ \t]+/g, " ").split(/\r?\n/);
  let tidied = `${status.replace(/ +/, " ")}\r\n`;
  let length: string | undefined;
  for (const line of lines) {
    const colon = line.indexOf(":");
    const name = line.slice(0, Math.max(colon, 0)).trimEnd();
    if (!TOKEN.test(name)) continue;
    if (name.toLowerCase() === "content-length") {
      const value = line.slice(colon + 1).trim();
      if (value === length) continue;
      length = value;
    }
    tidied += `${name}${line.slice(colon)}\r\n`;
  }
  return `${tidied}\r\n`;
}
