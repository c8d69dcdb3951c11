// A kubelet probes once a second and reports later still. While requests wait, the activator asks the pod itself.
import http from "node:http";
import net from "node:net";
import type { Pod } from "../../shared/api/kubernetes.ts";
import type { Probe } from "../../shared/api/pod.ts";

const ANSWER_WITHIN_MS = 1000;

export interface Check {
  port: number;
  /** Without it, accepting a connection is enough. */
  http?: { path: string; headers: Record<string, string> };
}

/** Undefined if the pod's readiness depends on anything that only the kubelet can judge. */
export function checksOf({ spec = {}, status }: Pod): Check[] | undefined {
  const { containers = [], initContainers = [] } = spec;
  const all = [...containers, ...initContainers];
  const gated = Reflect.has(spec, "readinessGates") || all.some(({ startupProbe }) => startupProbe);
  const running = status?.containerStatuses?.filter(({ state }) => state?.running).length === containers.length;
  const checks = all.flatMap(({ readinessProbe }) => (readinessProbe ? [checkFor(readinessProbe)] : []));
  return running && !gated && checks.length > 0 && checks.every((check) => check !== undefined) ? checks : undefined;
}

function checkFor(probe: Probe): Check | undefined {
  const { httpGet, tcpSocket, initialDelaySeconds, periodSeconds = 1, successThreshold = 1 } = probe;
  const { port, host } = httpGet ?? tcpSocket ?? {};
  // Timings of the user's own ask for patience. And the activator calls no address but the pod's.
  if (initialDelaySeconds || periodSeconds > 1 || successThreshold > 1 || host) return undefined;
  if (typeof port !== "number" || httpGet?.scheme === "HTTPS") return undefined;
  if (!httpGet) return { port };
  const given = (httpGet.httpHeaders ?? []).map(({ name = "", value = "" }) => [name, value]);
  const path = httpGet.path?.startsWith("/") ? httpGet.path : `/${httpGet.path ?? ""}`;
  return { port, http: { path, headers: { "user-agent": "kube-probe/knap", ...Object.fromEntries(given) } } };
}

/** `address` stands in for the check's own port. */
export function passes({ http: request }: Check, address: { host: string; port: number }): Promise<boolean> {
  return new Promise<boolean>((resolve) => {
    const options = { ...address, timeout: ANSWER_WITHIN_MS };
    const finish = (passed: boolean): void => {
      attempt.destroy();
      resolve(passed);
    };
    const attempt = request
      ? // Not a redirect, which the kubelet would follow.
        http.get({ ...options, ...request, agent: false }, ({ statusCode = 0 }) => finish(statusCode < 300))
      : net.connect(options, () => finish(true));
    attempt.once("timeout", () => finish(false));
    attempt.on("error", () => finish(false));
  }).catch(() => false);
}
