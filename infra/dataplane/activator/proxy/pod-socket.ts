import { Socket } from "node:net";
import { TOKEN } from "./headers.ts";
import { HEADER_BYTES } from "./limits.ts";

const END_OF_HEAD = /\n\r?\n/;
const INTERIM = /^HTTP\/\S+ +1(?!01)\d\d/;

type Done = (error?: Error | null) => void;

/** An HTTP/1 connection to a pod. It tidies the head of each answer, where Go forgives more than Node's parser does. */
export class PodSocket extends Socket {
  /** Whether anything has come since the request. */
  heard = false;
  /** As much of the head as has come; undefined once it has been passed on. */
  #head: string | undefined = "";
  /** Its last few characters, where its end may begin. */
  #tail = "";
  /** Of all the answer's heads, interim ones included. */
  #headBytes = 0;
  #resting = false;
  #writeError: Error | undefined;
  readonly #onUnasked: () => void;

  /** `onUnasked` is called if the pod closes it, or sends something, between requests. */
  constructor(onUnasked: () => void) {
    super();
    this.#onUnasked = onUnasked;
  }

  /** Whatever comes now must not be taken for the next request's answer. */
  rest(): void {
    this.#resting = true;
    if (this.#writeError) this.destroy();
  }

  expectAnswer(): void {
    this.#resting = this.heard = false;
    this.#head = this.#tail = "";
    this.#headBytes = 0;
  }

  override push(chunk: Buffer | null): boolean {
    if (this.#resting) this.#onUnasked();
    if (this.#resting || (chunk === null && this.#writeError)) this.destroy(this.#writeError);
    if (this.destroyed) return false;
    if (chunk === null) return super.push(null);
    this.heard = true;
    return super.push(this.#head === undefined ? chunk : this.#throughHead(chunk)) || this.#head !== undefined;
  }

  override _write(chunk: Buffer, encoding: BufferEncoding, done: Done): void {
    super._write(chunk, encoding, this.#puttingOffError(done));
  }

  override _writev(chunks: { chunk: Buffer; encoding: BufferEncoding }[], done: Done): void {
    super._writev?.(chunks, this.#puttingOffError(done));
  }

  /** A pod that refuses an upload answers and closes. Its answer can still be read after a write has failed. */
  #puttingOffError(done: Done): Done {
    return (error) => {
      this.#writeError ??= error ?? undefined;
      done();
    };
  }

  /** Gives what the parser may have so far. */
  #throughHead(chunk: Buffer): Buffer {
    const isFirst = this.#headBytes === 0;
    let [text, passed] = [chunk.toString("latin1"), ""];
    while (this.#head !== undefined && text !== "") {
      const searched = this.#tail + text;
      const blank = END_OF_HEAD.exec(searched);
      const length = blank ? blank.index + blank[0].length - this.#tail.length : text.length;
      const head: string = this.#head + text.slice(0, length);
      text = text.slice(length);
      this.#headBytes += length;
      if (this.#headBytes > HEADER_BYTES) this.destroy(new Error("The answer's head is too large."));
      this.#tail = blank ? "" : searched.slice(-2);
      if (blank) {
        passed += tidy(head);
        this.#head = INTERIM.test(head) ? "" : undefined;
        if (isFirst && passed === head && this.#head === undefined) return chunk;
      } else if (this.#head.length > 5 || "HTTP/".startsWith(head.slice(0, 5))) this.#head = head;
      // The parser says what is wrong with it.
      else [passed, this.#head] = [passed + head, undefined];
    }
    return Buffer.from(passed + text, "latin1");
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
