// Knative's sidecar probes over loopback, and in h2c if asked to. A kubelet can do neither, so it asks the helper to.
import type { Probe } from "../../shared/api/pod.ts";

const PREFACE = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const [HEADERS, SETTINGS] = [1, 4];
const END_STREAM_AND_HEADERS = 5;
const USER_AGENT = "kube-probe/knap";

type Field = [name: string, value: string];

/** The lines that the helper's RELAY script reads. The probe has a numbered port, and an httpGet has a Host header. */
export function describeForRelay({ httpGet, tcpSocket, timeoutSeconds }: Probe, tryH2c: boolean): string {
  const lines = [timeoutSeconds || 1, (httpGet ?? tcpSocket)?.port];
  if (!httpGet) return [...lines, "-"].join("\n");
  const target = (httpGet.path ?? "").replace(/^\/?/, "/").replace(/#.*/s, "");
  const path = target.replace(/[^!-~]+/g, percentEncoded);
  const given = (httpGet.httpHeaders ?? []).map(({ name = "", value = "" }): Field => [name.toLowerCase(), value]);
  const named = given.some(([name]) => name === "user-agent");
  const fields = [...given, ...(named ? [] : [["user-agent", USER_AGENT]])].map(
    ([name = "", value = ""]): Field => [oneLine(name), oneLine(value)],
  );
  return [
    ...lines,
    tryH2c ? forPrintf(h2cRequest(path, fields)) : "-",
    ...fields.map(([name, value]) => `--header=${capitalized(name)}: ${value}`),
    `http://127.0.0.1:${httpGet.port}${path}`,
  ].join("\n");
}

/** wget leaves out its own Host or User-Agent only for that spelling, and Go refuses a request with two hosts. */
function capitalized(name: string): string {
  return name.replace(/\b[a-z]/g, (letter) => letter.toUpperCase());
}

function oneLine(text: string): string {
  return text.replace(/\p{Cc}/gu, " ");
}

function bytesOf(text: string): number[] {
  return [...new TextEncoder().encode(text)];
}

function percentEncoded(text: string): string {
  return bytesOf(text)
    .map((byte) => `%${byte.toString(16).toUpperCase().padStart(2, "0")}`)
    .join("");
}

function h2cRequest(path: string, fields: Field[]): number[] {
  const authority = fields.find(([name]) => name === "host")?.[1] ?? "";
  const pseudo = { ":method": "GET", ":scheme": "http", ":authority": authority, ":path": path };
  const all = [...Object.entries(pseudo), ...fields.filter(([name]) => name !== "host" && name !== "connection")];
  const block = all.flatMap(([name, value]) => [0, ...hpackString(name), ...hpackString(value)]);
  return [...bytesOf(PREFACE), ...frame(SETTINGS, 0, 0, []), ...frame(HEADERS, END_STREAM_AND_HEADERS, 1, block)];
}

function frame(type: number, flags: number, stream: number, payload: number[]): number[] {
  const { length } = payload;
  return [length >> 16, (length >> 8) & 255, length & 255, type, flags, 0, 0, 0, stream, ...payload];
}

/** Without Huffman coding; the length has a prefix of 7 bits (RFC 7541, section 5). */
function hpackString(text: string): number[] {
  const bytes = bytesOf(text);
  if (bytes.length < 127) return [bytes.length, ...bytes];
  const length = [127];
  let rest = bytes.length - 127;
  for (; rest >= 128; rest >>= 7) length.push((rest & 127) | 128);
  return [...length, rest, ...bytes];
}

/** Only letters stand for themselves, so nothing in it is a directive. */
function forPrintf(bytes: number[]): string {
  return bytes
    .map((byte) => String.fromCharCode(byte).replace(/[^A-Za-z]/, `\\${byte.toString(8).padStart(3, "0")}`))
    .join("");
}
