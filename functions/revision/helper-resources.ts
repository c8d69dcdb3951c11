import { type Container, type PodSpec, servingContainer } from "../../shared/api/pod.ts";
import type { HelperResources } from "../../shared/config/knap.ts";
import type { StringMap } from "../../shared/util/json.ts";
import { parseQuantity } from "../../shared/util/text/numbers.ts";

const REQUESTS = { cpu: "10m", memory: "8Mi", "ephemeral-storage": "1Mi" };
/** The container runtime's own work at the start counts against these, and needs more than the helper does. */
const LIMITS = { cpu: "200m", memory: "32Mi", "ephemeral-storage": "16Mi" };
/** In a Guaranteed pod the limit is also reserved. */
const GUARANTEED_CPU = "100m";

/** A ResourceQuota refuses a pod unless every container names what it counts, so the helper follows the application. */
export function helperResources(pod: PodSpec, configured: HelperResources): Container["resources"] {
  const own = servingContainer(pod)?.resources ?? {};
  const guaranteed = [...(pod.containers ?? []), ...(pod.initContainers ?? [])].every(isGuaranteed);
  const [requests, limits]: [StringMap, StringMap] = [{}, {}];
  for (const name of ["cpu", "memory", "ephemeral-storage"] as const) {
    const pinned = guaranteed && name !== "ephemeral-storage";
    const limited = name === "memory" || own.limits?.[name] !== undefined;
    const requested = limited || name === "cpu" || own.requests?.[name] !== undefined;
    const usualLimit = pinned && name === "cpu" ? GUARANTEED_CPU : LIMITS[name];
    let request = configured.requests?.[name] ?? (requested ? REQUESTS[name] : undefined);
    let limit = configured.limits?.[name] ?? (limited ? usualLimit : undefined);
    if (request && limit && amount(request) > amount(limit)) {
      if (configured.requests?.[name]) limit = request;
      else request = limit;
    }
    if (pinned) request = limit;
    if (request) requests[name] = request;
    if (limit) limits[name] = limit;
  }
  return { requests, limits };
}

function amount(quantity: string | number): bigint {
  return parseQuantity(quantity) ?? 0n;
}

function isGuaranteed({ resources: { requests, limits } = {} }: Container): boolean {
  return ["cpu", "memory"].every((name) => {
    const limit = amount(limits?.[name] ?? 0);
    return limit > 0n && (requests?.[name] === undefined || amount(requests[name]) === limit);
  });
}
