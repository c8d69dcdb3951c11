// Every command's manifests are read here: from files to YAML documents, with the line of each field.
import { createReadStream } from "node:fs";
import { basename } from "node:path";
import { type Document, isMap, isNode, isScalar, isSeq, LineCounter, type Pair, type ScalarTag, type Tags } from "yaml";
import type { Path } from "../../../shared/serving/conversion/source-field.ts";
import { messageOf, UserError } from "../../../shared/util/errors.ts";
import { isRecord } from "../../../shared/util/json.ts";
import { LIMITS, sizeText } from "../../../shared/util/limits.ts";
import { parseYamlDocuments, YamlRefusal } from "../../../shared/util/text/yaml.ts";
import { decodeText } from "../../platform/text.ts";

export const KUSTOMIZATION = { apiVersion: "kustomize.config.k8s.io/v1beta1", kind: "Kustomization" };

/** The file could be read, and what it holds is at fault. */
export class InvalidManifest extends UserError {}

export interface YamlDocument {
  document: Document;
  /** As written, with the markers before it. */
  text: string;
  /** The file and the line of a field, or else of the nearest one that contains it. */
  placeOf(path: Path): string;
}

/** What `take` makes of each document. `-` is standard input. An error of `take` is given the document's place. */
export async function readDocuments<T>(files: string[], take: (document: YamlDocument) => T[]): Promise<T[]> {
  requireOneStandardInput(files);
  const taken: T[][] = [];
  for (const file of files)
    for (const document of await readYaml(file)) taken.push(orInvalid(document.placeOf([]), () => take(document)));
  return taken.flat();
}

export function requireOneStandardInput(files: string[]): void {
  if (files.indexOf("-") !== files.lastIndexOf("-"))
    throw new UserError("Standard input can be read only once. Give - once.");
}

export function orInvalid<T>(place: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw error instanceof InvalidManifest ? error : new InvalidManifest(`${place}: ${messageOf(error)}.`);
  }
}

export function nameOf(file: string): string {
  return file === "-" ? "standard input" : file;
}

async function readBytes(file: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of file === "-" ? process.stdin : createReadStream(file)) {
      size += chunk.length;
      if (size > LIMITS.manifestBytes) throw new Error(`it is larger than ${sizeText(LIMITS.manifestBytes)}`);
      chunks.push(chunk);
    }
  } catch (error) {
    const known: Record<string, string> = {
      ENOENT: "there is no such file",
      EISDIR: "it is a folder",
      EACCES: "permission denied",
    };
    const cause = (isRecord(error) && known[String(error.code)]) || messageOf(error);
    throw new UserError(`Cannot read ${file}: ${cause}. Give -f a manifest file.`);
  }
  return Buffer.concat(chunks);
}

function decode(bytes: Buffer, name: string): string {
  try {
    // A mark may also stand before a later document, where files were joined.
    return decodeText(bytes)
      .replace(/\r\n?/g, "\n")
      .replace(/^\uFEFF/gm, "");
  } catch {
    throw new InvalidManifest(`${name} is neither UTF-8 nor UTF-16 with a byte-order mark. Save it as UTF-8.`);
  }
}

/** Plain scalars that the library would get wrong: it reads `.` and `e2` as NaN, and `0o644` as text. */
const CORRECTIONS: ScalarTag[] = [
  { tag: "tag:yaml.org,2002:str", default: true, test: /^[-+]?(\._*|\.?[eE][-+]?\d+)$/, resolve: (text) => text },
  { tag: "tag:yaml.org,2002:int", default: true, test: /^0o[0-7]+$/, resolve: (text) => Number(text) },
];

/** As kubectl reads it: YAML 1.1, with `0644` and `yes`, but where a date or a time of day is text. */
function kubectlTags(tags: Tags): Tags {
  const isTime = (tag: Tags[number]): boolean =>
    typeof tag !== "string" && (tag.tag.endsWith(":timestamp") || tag.format === "TIME");
  return [...CORRECTIONS, ...tags.filter((tag) => !isTime(tag))];
}

/** What comes along from a web page or a chat, and the parser would report only by its symptom. */
const PASTING_MISHAPS: [RegExp, string][] = [
  [/^```/, "remove the Markdown fence around it"],
  [/^\s*\/\//, "a comment starts with #, not with //"],
  [/(^ *-?|:)\u00a0/, "replace the no-break space with a plain one"],
];

async function readYaml(file: string): Promise<YamlDocument[]> {
  const name = nameOf(file);
  const text = decode(await readBytes(file), name);
  const lineCounter = new LineCounter();
  const placeOf = (offset: number): string => `${name}:${lineCounter.linePos(offset).line}`;
  try {
    const documents = parseYamlDocuments(text, { version: "1.1", customTags: kubectlTags }, lineCounter);
    if (/^(kustomization\.ya?ml|Kustomization)$/.test(basename(file))) documents.forEach(typeKustomization);
    return documents.map((document, index) => ({
      document,
      text: text.slice(documents[index - 1]?.range[2] ?? 0, document.range[2]),
      placeOf: (path) => placeOf(offsetOf(document, path)),
    }));
  } catch (error) {
    if (!(error instanceof YamlRefusal)) throw error;
    const [start, end] = error.span;
    if (error.pastLimit) throw new InvalidManifest(`${placeOf(start)}: this YAML is past a limit: ${error.message}.`);
    const lines = text.split("\n").slice(lineCounter.linePos(start).line - 1, lineCounter.linePos(end).line);
    const [, cause = error.message] = PASTING_MISHAPS.find(([sign]) => lines.some((line) => sign.test(line))) ?? [];
    throw new InvalidManifest(`${placeOf(start)}: this is not valid YAML: ${cause}.`);
  }
}

/** Kustomize lets its own file leave out what it is. */
function typeKustomization(document: Document): void {
  if (!isMap(document.contents)) return;
  for (const [field, value] of Object.entries(KUSTOMIZATION)) if (!document.has(field)) document.set(field, value);
}

/** Where a field starts, or else the nearest one that contains it. */
function offsetOf(document: Document, path: Path): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const step of path) {
    const pair = pairIn(node, step);
    node = isSeq(node) ? node.get(step, true) : pair?.value;
    const start = pair?.key ?? node;
    if (!isNode(start)) break;
    offset = start.range?.[0] ?? offset;
  }
  return offset;
}

/** A map's own entry, or the one that a merge key brings in. */
function pairIn(node: unknown, name: Path[number]): Pair | undefined {
  if (!isMap(node)) return undefined;
  const own = node.items.find(({ key }) => isScalar(key) && String(key.value) === name);
  if (own) return own;
  return node.items
    .filter(({ key }) => isScalar(key) && key.source === "<<")
    .flatMap(({ value }) => (isSeq(value) ? value.items : [value]))
    .map((merged) => pairIn(merged, name))
    .find(Boolean);
}
