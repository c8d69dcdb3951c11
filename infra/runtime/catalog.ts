import type { QueuedFunctionName } from "../../shared/api/kinds.ts";
import type { Permission } from "../../shared/api/permissions.ts";
import type { KnapSettings } from "../../shared/config/knap.ts";
import type { AuditFunction } from "../../shared/events/audit.ts";
import type { AdmissionFunction } from "../../shared/reconcile/admission.ts";
import type { QueuedFunction } from "../../shared/reconcile/function.ts";

/** Every function, as an entry point hands them to this layer. */
export interface Catalog {
  functions: Record<QueuedFunctionName, QueuedFunction>;
  admission: AdmissionFunction;
  audit: AuditFunction;
}

/** With `switches`, also the permissions that config-knap has switched on. */
export function permissionsByFunction(
  { functions, admission, audit }: Catalog,
  switches?: KnapSettings,
): [name: string, permissions: readonly Permission[]][] {
  const all: Record<string, Pick<QueuedFunction, "permissions" | "optionalPermissions">> = {
    ...functions,
    admission,
    audit,
  };
  return Object.entries(all).map(([name, { permissions, optionalPermissions }]) => [
    name,
    [...permissions, ...((switches && optionalPermissions?.(switches)) ?? [])],
  ]);
}

/** A function's name as Google Cloud allows it for an entry point. */
export function entryPoint(name: string): string {
  return name.replaceAll("-", "_");
}
