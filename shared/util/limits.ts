// How much knap takes from outside. Each is well above real use; docs/reliability.md says what happens past it.
const KIB = 1024;
const MIB = 1024 * KIB;

export const LIMITS = {
  /** Twice the API server's own limit on an object, since a review holds the old and the new. */
  requestBytes: 7 * MIB,
  /** Twice the largest entry of a Cloud Audit Log. */
  messageBytes: MIB,
  auditBatchBytes: 32 * MIB,
  /** All that an API server buffers by default. */
  auditBatchEvents: 10_000,
  /** The size of manifest that the OCI specification asks registries to accept. */
  registryAnswerBytes: 4 * MIB,
  manifestBytes: 4 * MIB,
  manifestDocuments: 10_000,
  /** In an annotation or a setting. Kubernetes allows this much for all of an object's annotations. */
  embeddedYamlBytes: 256 * KIB,
  /** The text that aliases stand for, added up over a file. */
  aliasedBytes: 2 * MIB,
  /** Lists and maps inside one another. Far more would overflow the stack of whatever walks them. */
  nesting: 200,
  /** Of a template, and of each value that it computes. */
  templateCharacters: 4096,
  /** With a tag on each, the Ingress still fits in etcd. */
  trafficTargets: 500,
  /** Named in one refusal. */
  problems: 100,
} as const;

export function sizeText(bytes: number): string {
  return bytes % MIB === 0 ? `${bytes / MIB} MiB` : `${bytes / KIB} KiB`;
}

export const TOO_DEEP = `is nested more than ${LIMITS.nesting} levels deep`;

/** Looks no deeper than the limit, so it is safe on any parsed JSON. */
export function isTooDeep(value: unknown, levels: number = LIMITS.nesting): boolean {
  if (typeof value !== "object" || value === null) return false;
  return levels === 0 || Object.values(value).some((child) => isTooDeep(child, levels - 1));
}

/** The value with null in place of whatever lies too deep. */
export function withinDepth(value: unknown, levels: number = LIMITS.nesting): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (levels === 0) return null;
  if (Array.isArray(value)) return value.map((child) => withinDepth(child, levels - 1));
  return Object.fromEntries(Object.entries(value).map(([key, child]) => [key, withinDepth(child, levels - 1)]));
}
