// A build is an object of any kind, such as a Job, that must succeed before a Revision may start.
import { z } from "zod";
import { isKind, type Kind, stringMap } from "../api/schema.ts";
import type { AnyObject, KnapSettings } from "../config/knap.ts";
import { messageOf } from "../util/errors.ts";
import { parseJson, type StringMap, shortHash } from "../util/json.ts";
import { parseEmbeddedYaml } from "../util/text/yaml.ts";

export const BUILD = {
  /** On a Service or Configuration: the build object, as YAML or JSON. */
  annotation: "knap.dev/build",
  /** On a build, and on the template, where admission puts it so that a new build makes a new Revision. */
  hash: "knap.dev/build-hash",
  /** On a Revision: the build that it waits for. */
  reference: "knap.dev/build-ref",
} as const;

const manifest = z.looseObject({
  apiVersion: z.string(),
  kind: z.string(),
  metadata: z.object({ labels: stringMap.optional(), annotations: stringMap.optional() }).optional(),
});

export interface Build {
  kind: Kind<AnyObject>;
  /** Without a name or a namespace, which are not the author's to choose. */
  manifest: z.infer<typeof manifest>;
  hash: string;
}

/** The build that annotations ask for, or why it cannot be had. Undefined if they ask for none. */
export function buildIn(
  annotations: StringMap | undefined,
  { buildKinds }: KnapSettings,
): Build | { problem: string } | undefined {
  const text = annotations?.[BUILD.annotation];
  if (text === undefined) return undefined;
  let document: unknown;
  try {
    document = parseEmbeddedYaml(text);
  } catch (error) {
    return { problem: `is not YAML or JSON: ${messageOf(error)}` };
  }
  const given = manifest.safeParse(document).data;
  if (!given) return { problem: "must hold one object, with apiVersion and kind" };
  const { status: _status, ...wanted } = given;
  const kind = buildKinds.find((candidate) => isKind(candidate, given) && candidate.apiVersion === given.apiVersion);
  if (!kind)
    return {
      problem: `${given.kind} of ${given.apiVersion} is not among the build-kinds in the ConfigMap config-knap`,
    };
  return { kind, manifest: wanted, hash: shortHash(wanted) };
}

const reference = z.object({ apiVersion: z.string(), kind: z.string(), name: z.string() });
export type BuildReference = z.infer<typeof reference>;

export function buildReferenceIn(annotations: StringMap | undefined): BuildReference | undefined {
  return reference.safeParse(parseJson(annotations?.[BUILD.reference] ?? "")).data;
}
