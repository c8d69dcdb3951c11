import { createReadStream } from "node:fs";
import { basename } from "node:path";
import { type Document, isMap, LineCounter, type ScalarTag, type Tags } from "yaml";
import { ANNOTATION } from "../../../shared/api/metadata.ts";
import { describeProblems, schemaProblems } from "../../../shared/api/problems.ts";
import { groupOf, resource } from "../../../shared/api/schema.ts";
import type { Path } from "../../../shared/serving/conversion/source-field.ts";
import { messageOf, UserError } from "../../../shared/util/errors.ts";
import { isRecord, omitKeys, unlessEmpty, withoutNulls } from "../../../shared/util/json.ts";
import { LIMITS, sizeText } from "../../../shared/util/limits.ts";
import { parseYamlDocuments, YamlRefusal } from "../../../shared/util/text/yaml.ts";
import type { AnyResource } from "../../install/kinds.ts";
import { decodeText } from "../../platform/text.ts";
import { isExport, replayOf } from "./kn-export.ts";

const KUSTOMIZATION = { apiVersion: "kustomize.config.k8s.io/v1beta1", kind: "Kustomization" };

/** The file could be read, and what it holds is at fault. */
export class InvalidManifest extends UserError {}

export interface ManifestEntry {
  /** The file and line, for messages. */
  place: string;
  object: AnyResource & { apiVersion: string; kind: string };
}

/** The Kubernetes objects in a YAML or JSON file, or in standard input for `-`. */
export async function readManifests(file: string): Promise<ManifestEntry[]> {
  const { name, documents, placeOf } = await readYaml(file);
  const entries = documents.flatMap((document) => {
    const place = placeOf(document.contents?.range[0] ?? 0);
    try {
      return deployablesIn(document)
        .filter(({ object }) => groupOf(object) !== groupOf(KUSTOMIZATION))
        .map(({ object }) => ({ place, object: deployable(object) }));
    } catch (error) {
      throw new InvalidManifest(`${place}: ${messageOf(error)}.`);
    }
  });
  if (entries.length === 0) throw new UserError(`${name} holds no object. Give a file with a Knative Service.`);
  return entries;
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

export interface YamlFile {
  name: string;
  text: string;
  documents: Document.Parsed[];
  /** The file and line of an offset in the text. */
  placeOf(offset: number): string;
}

export async function readYaml(file: string): Promise<YamlFile> {
  const name = file === "-" ? "standard input" : file;
  const text = decode(await readBytes(file), name);
  const lineCounter = new LineCounter();
  const placeOf = (offset: number): string => `${name}:${lineCounter.linePos(offset).line}`;
  try {
    const documents = parseYamlDocuments(text, { version: "1.1", customTags: kubectlTags }, lineCounter);
    if (/^(kustomization\.ya?ml|Kustomization)$/.test(basename(file))) documents.forEach(typeKustomization);
    return { name, text, documents, placeOf };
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

export interface FoundObject {
  path: Path;
  object: Record<string, unknown> & { apiVersion: string; kind: string };
}

/** Each object with its path, since a document may be a List. */
export function* objectsIn(value: unknown, path: Path = []): Generator<FoundObject> {
  if (value === null || value === undefined) return;
  if (Array.isArray(value)) {
    for (const [index, item] of value.entries()) yield* objectsIn(item, [...path, index]);
    return;
  }
  const fields = isRecord(value) ? value : {};
  const { apiVersion, kind, items } = fields;
  if (typeof apiVersion !== "string" || typeof kind !== "string")
    throw new Error("a Kubernetes object needs apiVersion and kind");
  if (kind.endsWith("List") && Array.isArray(items)) yield* objectsIn(items, [...path, "items"]);
  else yield { path, object: { ...fields, apiVersion, kind } };
}

/** A document's objects, with an export from kn as the Services that it stands for. */
export function deployablesIn(document: Document): FoundObject[] {
  return [...objectsIn(document.toJS())].flatMap((found) => (isExport(found.object) ? replayOf(found) : [found]));
}

export function deployable(value: FoundObject["object"]): ManifestEntry["object"] {
  const { apiVersion, kind } = value;
  const { data, error } = resource.safeParse(withoutNulls(value));
  if (error) throw new Error(describeProblems(schemaProblems(error)));
  // An export carries what its cluster added, which means nothing in another.
  const { status: _status, ...object }: AnyResource = data;
  const { name, generateName, namespace, labels, annotations } = data.metadata;
  if (!name && !generateName) throw new Error(`this ${kind} needs metadata.name`);
  const own = omitKeys(annotations, (key) => key === ANNOTATION.lastApplied);
  return {
    ...object,
    apiVersion,
    kind,
    metadata: { name, generateName, namespace, labels, annotations: unlessEmpty(own) },
  };
}
