import type { RbacV1Subject, V1PolicyRule } from "@kubernetes/client-node";
import { kindsWhere } from "../../shared/api/kinds.ts";
import { ServiceAccount } from "../../shared/api/kubernetes.ts";
import { SYSTEM_NAMESPACE } from "../../shared/api/names.ts";
import { may, type Permission } from "../../shared/api/permissions.ts";
import { groupOf } from "../../shared/api/schema.ts";
import { DEFINED_KINDS } from "./crds.ts";
import { ClusterRole, ClusterRoleBinding, type Manifest, Role, RoleBinding } from "./kinds.ts";

export const ACCOUNT = "knap";

/** Spelt out so that a repair removes one: Kubernetes would put the rules that it selects in place of ours. */
const NOT_AGGREGATED = { aggregationRule: undefined };

/** One rule for each resource or named object, in a fixed order. */
export function policyRules(permissions: readonly Permission[]): V1PolicyRule[] {
  const rules = new Map<string, V1PolicyRule>();
  for (const { kind, subresource, verbs, name } of permissions) {
    const resource = subresource ? `${kind.plural}/${subresource}` : kind.plural;
    const id = `${groupOf(kind)} ${resource} ${name ?? ""}`;
    const merged = [...new Set([...(rules.get(id)?.verbs ?? []), ...verbs])].sort();
    rules.set(id, {
      apiGroups: [groupOf(kind)],
      resources: [resource],
      ...(name && { resourceNames: [name] }),
      verbs: merged,
    });
  }
  return [...rules].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, rule]) => rule);
}

/** A ServiceAccount that has exactly these permissions. */
export function accountManifests(name: string, permissions: readonly Permission[]): Manifest[] {
  const metadata = { namespace: SYSTEM_NAMESPACE, name };
  return [
    { kind: ServiceAccount, object: { metadata } },
    ...roleManifests(name, permissions, [{ kind: ServiceAccount.kind, ...metadata }]),
  ];
}

export function roleManifests(name: string, permissions: readonly Permission[], subjects: RbacV1Subject[]): Manifest[] {
  const namespace = SYSTEM_NAMESPACE;
  const roleRef = (kind: string): object => ({ apiGroup: groupOf(Role), kind, name });
  return [
    {
      kind: ClusterRole,
      object: {
        metadata: { name },
        rules: policyRules(permissions.filter((permission) => !permission.namespace)),
        ...NOT_AGGREGATED,
      },
    },
    { kind: ClusterRoleBinding, object: { metadata: { name }, subjects, roleRef: roleRef(ClusterRole.kind) } },
    {
      kind: Role,
      object: {
        metadata: { namespace, name },
        rules: policyRules(permissions.filter((permission) => permission.namespace)),
      },
    },
    { kind: RoleBinding, object: { metadata: { namespace, name }, subjects, roleRef: roleRef(Role.kind) } },
  ];
}

/** Extends Kubernetes' own view, edit and admin roles to Knative's kinds. */
export function userRoleManifests(): Manifest[] {
  const part = (role: string, rules: V1PolicyRule[]): Manifest => ({
    kind: ClusterRole,
    object: {
      metadata: { name: `knap-${role}`, labels: { [`rbac.authorization.k8s.io/aggregate-to-${role}`]: "true" } },
      rules,
      ...NOT_AGGREGATED,
    },
  });
  const editable = policyRules(kindsWhere(({ writtenBy }) => writtenBy === "users").map((kind) => may(kind)));
  return [
    part(
      "view",
      policyRules(DEFINED_KINDS.filter((kind) => !kind.clusterScoped).map((kind) => may(kind, "get", "list", "watch"))),
    ),
    part(
      "edit",
      editable.map((rule) => ({ ...rule, verbs: ["create", "update", "patch", "delete", "deletecollection"] })),
    ),
  ];
}
