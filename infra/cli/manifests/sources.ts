// Manifests as they were written, for a command that writes them out again.

import { type Document, isMap, isScalar, visit } from "yaml";
import type { Path } from "../../../shared/serving/conversion/source-field.ts";
import { type Fields, Verbatim } from "../../../shared/serving/conversion/verbatim.ts";
import { UserError } from "../../../shared/util/errors.ts";
import { objectsIn } from "./manifests.ts";
import { nameOf, readDocuments, type YamlDocument } from "./reader.ts";

export interface SourceDocument extends Pick<YamlDocument, "placeOf"> {
  /** Its objects, each with its path, since a document may be a List. */
  objects: { path: Path; object: Fields }[];
  /** Its YAML without the markers around it, unless it cannot stand among other documents like that. */
  text: string | undefined;
  hasComments: boolean;
}

const MARKER = /^(---|\.\.\.)([ \t]+(?=#)|[ \t]*(\n|$))/gm;

export async function readSources(file: string): Promise<SourceDocument[]> {
  const sources = await readDocuments([file], ({ document, text, placeOf }) => {
    const own = text.replace(MARKER, "").replace(/^\n+/, "");
    const standsAlone = isMap(document.contents) && !document.contents.flow && !/^(%|---|\.\.\.)/m.test(own);
    keepSpellings(document);
    const objects = [...objectsIn(document.toJS())];
    const source = { objects, text: standsAlone ? own.replace(/\n?$/, "\n") : undefined, placeOf };
    return objects.length > 0 ? [{ ...source, hasComments: hasComments(document) }] : [];
  });
  if (sources.length > 0) return sources;
  throw new UserError(`${nameOf(file)} holds no object. Give a file with Kubernetes manifests.`);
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
