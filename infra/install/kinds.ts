// The kinds that only installation deals with.
import { z } from "zod";
import { type Kind, resourceFields } from "../../shared/api/schema.ts";

const anyResource = z.looseObject(resourceFields);
export type AnyResource = z.infer<typeof anyResource>;

export function kindNamed(apiVersion: string, kind: string, plural: string, clusterScoped = false): Kind<AnyResource> {
  return { apiVersion, kind, plural, clusterScoped, schema: anyResource };
}

const RBAC = "rbac.authorization.k8s.io/v1";
const ADMISSION = "admissionregistration.k8s.io/v1";

export const CustomResourceDefinition = kindNamed(
  "apiextensions.k8s.io/v1",
  "CustomResourceDefinition",
  "customresourcedefinitions",
  true,
);
export const Role = kindNamed(RBAC, "Role", "roles");
export const RoleBinding = kindNamed(RBAC, "RoleBinding", "rolebindings");
export const ClusterRole = kindNamed(RBAC, "ClusterRole", "clusterroles", true);
export const ClusterRoleBinding = kindNamed(RBAC, "ClusterRoleBinding", "clusterrolebindings", true);
export const PodDisruptionBudget = kindNamed("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");
export const NetworkPolicy = kindNamed("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies");
export const MutatingWebhooks = kindNamed(
  ADMISSION,
  "MutatingWebhookConfiguration",
  "mutatingwebhookconfigurations",
  true,
);
export const ValidatingWebhooks = kindNamed(
  ADMISSION,
  "ValidatingWebhookConfiguration",
  "validatingwebhookconfigurations",
  true,
);

/** An object to install, with its kind. */
export interface Manifest {
  kind: Kind;
  object: AnyResource;
}
