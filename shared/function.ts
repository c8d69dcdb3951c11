import { ConfigMap, Event } from "./api/kubernetes.ts";
import { SYSTEM_NAMESPACE } from "./api/names.ts";
import type { Kind } from "./api/schema.ts";
import type { Key, QueuedFunctionName } from "./queue/keys.ts";
import type { Pass } from "./reconcile/pass.ts";
import type { KnapSettings } from "./settings/knap.ts";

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

export const READ_SETTINGS: Right = { kind: ConfigMap, verbs: ["get"], namespace: SYSTEM_NAMESPACE };
export const RECORD_EVENTS: Right = may(Event, "get", "create");

/** A function that takes its work from a queue. */
export interface QueuedFunction {
  name: QueuedFunctionName;
  rights: readonly Right[];
  /** What it also needs once config-knap switches a feature on. */
  optionalRights?(settings: KnapSettings): Right[];
  /** Calls `Pass.wake`, and so may publish to other functions' topics. */
  wakesOthers?: boolean;
  /** One pass. A rejection asks for another, later. */
  run(pass: Pass, key: Key): Promise<void>;
}
