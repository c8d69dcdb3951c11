import type { Kind } from "./schema.ts";

export type Verb = "get" | "list" | "watch" | "create" | "update" | "delete";

/** A Kubernetes permission. RBAC is generated from these. */
export interface Right {
  kind: Kind;
  verbs: readonly Verb[];
  subresource?: "status" | "finalizers";
  /** Without one, the right holds in every namespace. */
  namespace?: string;
  /** Without one, the right holds for every object. */
  name?: string;
}

export function may(kind: Kind, ...verbs: Verb[]): Right {
  return { kind, verbs };
}

export function mayWatch(scopes: readonly { kind: Kind; namespace?: string }[]): Right[] {
  return scopes.map(({ kind, namespace }) => ({ kind, namespace, verbs: ["list", "watch"] }));
}
