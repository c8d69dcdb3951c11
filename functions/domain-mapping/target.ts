import { failed, satisfied, type Verdict } from "../../shared/api/conditions.ts";
import type { DomainMapping } from "../../shared/api/domains.ts";
import { CoreService } from "../../shared/api/kubernetes.ts";
import { LABEL } from "../../shared/api/metadata.ts";
import { isServiceName } from "../../shared/api/names.ts";
import { groupOf, isKind, type Kind } from "../../shared/api/schema.ts";
import { Route, Service } from "../../shared/api/serving.ts";
import type { ClusterApi } from "../../shared/port.ts";

/** Each is reached through the Kubernetes Service that has its name. */
export const TARGET_KINDS: Kind<Pick<Route, "metadata" | "status">>[] = [Service, Route, CoreService];

export function targetKindOf({ spec: { ref = {} } = {} }: DomainMapping): (typeof TARGET_KINDS)[number] | undefined {
  return TARGET_KINDS.find((each) =>
    ref.apiVersion ? isKind(each, ref) : each.kind === ref.kind && groupOf(each) === (ref.group ?? ""),
  );
}

export interface Target {
  /** Whether what the mapping refers to exists and has an address. */
  verdict: Verdict;
  /** Set if it is a Revision's own Kubernetes Service, which may lead to the activator. */
  revision?: string;
}

export async function resolveTarget(api: ClusterApi, mapping: DomainMapping): Promise<Target> {
  const { metadata, spec } = mapping;
  const { name = "", namespace } = spec?.ref ?? {};
  const kind = targetKindOf(mapping);
  if (!kind) return unresolved("spec.ref must be a Knative Service, a Route or a Kubernetes Service.");
  if (namespace && namespace !== metadata.namespace) return unresolved("spec.ref must be in the mapping's namespace.");

  const target = isServiceName(name) ? await api.get(kind, metadata.namespace, name) : undefined;
  if (!target) return unresolved(`${kind.kind} "${name}" does not exist.`);
  if (kind === CoreService) {
    const { labels = {} } = target.metadata;
    return {
      verdict: satisfied,
      revision: labels[LABEL.serviceType] === "Public" ? labels[LABEL.revision] : undefined,
    };
  }
  if (target.status?.address?.url) return { verdict: satisfied };
  // A Route makes its placeholder just before it reports the address, and it is the placeholder that wakes a mapping.
  const placeholder = await api.get(CoreService, metadata.namespace, name);
  return placeholder?.metadata.labels?.[LABEL.route] === name
    ? { verdict: satisfied }
    : unresolved(`${kind.kind} "${name}" has no address yet.`);
}

function unresolved(message: string): Target {
  return { verdict: failed("ResolveFailed", message) };
}
