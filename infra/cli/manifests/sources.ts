// Manifests as they were written, for a command that writes them out again.
import { type Document, isMap, isNode, isScalar, isSeq, type Pair, visit } from "yaml";
import type { Path } from "../../../shared/serving/conversion/source-field.ts";
import { type Fields, Verbatim } from "../../../shared/serving/conversion/verbatim.ts";
import { messageOf, UserError } from "../../../shared/util/errors.ts";
import { objectsIn, readYaml } from "./manifests.ts";

export interface SourceDocument {
  /** Its objects, each with its path, since a document may be a List. */
  objects: { path: Path; object: Fields }[];
  /** Its YAML without the markers around it, unless it cannot stand among other documents like that. */
  text: string | undefined;
  hasComments: boolean;
  /** The file and the line of a field, or else of the nearest one that contains it. */
  placeOf(path: Path): string;
}

const MARKER = /^(---|\.\.\.)([ \t]+(?=#)|[ \t]*(\n|$))/gm;

export async function readSources(file: string): Promise<SourceDocument[]> {
  const { name, text, documents, placeOf } = await readYaml(file);
  const sources = documents.map((document, index): SourceDocument => {
    const placeOfPath = (path: Path): string => placeOf(offsetOf(document, path));
    const own = text
      .slice(documents[index - 1]?.range[2] ?? 0, document.range[2])
      .replace(MARKER, "")
      .replace(/^\n+/, "");
    const standsAlone = isMap(document.contents) && !document.contents.flow && !/^(%|---|\.\.\.)/m.test(own);
    try {
      keepSpellings(document);
      return {
        objects: [...objectsIn(document.toJS())],
        text: standsAlone ? own.replace(/\n?$/, "\n") : undefined,
        hasComments: hasComments(document),
        placeOf: placeOfPath,
      };
    } catch (error) {
      throw new UserError(`${placeOfPath([])}: ${messageOf(error)}.`);
    }
  });
  const filled = sources.filter(({ objects }) => objects.length > 0);
  if (filled.length === 0) throw new UserError(`${name} holds no object. Give a file with Kubernetes manifests.`);
  return filled;
}

function keepSpellings(document: Document): void {
  visit(document, {
    Node(key, node) {
      if (/:(binary|set|omap|pairs)$/.test(node.tag ?? "")) throw new Error(`the tag ${node.tag} has no form in JSON`);
      if (key === "key" || !isScalar(node)) return;
      const { value, source = "" } = node;
      if (typeof value !== "number" && typeof value !== "boolean") return;
      if (typeof value === "number" && !Number.isFinite(value))
        throw new Error(`${source} is no number in JSON; quote it`);
      if (source !== String(value)) node.value = new Verbatim(value, source);
    },
  });
}

function hasComments(document: Document): boolean {
  let found = Boolean(document.commentBefore || document.comment);
  visit(document, {
    Node(_key, node) {
      found ||= Boolean(node.commentBefore || node.comment);
    },
  });
  return found;
}

/** Where a field starts, or else the nearest one that contains it. */
export function offsetOf(document: Document, path: Path): number {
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
