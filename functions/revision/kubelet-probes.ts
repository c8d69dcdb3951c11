// With no sidecar the kubelet runs every probe. This arranges them so that it gives the verdicts of Knative's sidecar.
import { ENDLESS, HELPER_PORT } from "../../shared/api/helper.ts";
import type { Container, Probe } from "../../shared/api/pod.ts";
import { PROBE_PATH } from "./helper-script.ts";
import { describeForRelay } from "./probe-relay.ts";
import { aimedAt } from "./probes.ts";

/** Without a period Knative probes as fast as it can, which for a kubelet is once a second. */
const EAGER = { periodSeconds: 1, failureThreshold: 10 };
const LOOPBACK = /^(localhost|127\.[\d.]+|::1|0\.0\.0\.0)$/i;

export interface Serving {
  port: number;
  h2c: boolean;
  /** The feature `autodetect-http2`. */
  detectHttp2: boolean;
}

export interface ProbePlan {
  containers: Container[];
  /** The helper's own probes. A kubelet calls the pod's address, whichever container has the probe. */
  helper: Pick<Container, "readinessProbe" | "startupProbe">;
  /** The probes that the helper makes when the kubelet asks. */
  relayed: string[];
}

export function planProbes(given: Container[], serving: Serving): ProbePlan {
  const plan: ProbePlan = { containers: [], helper: {}, relayed: [] };
  const portIsOpen = { tcpSocket: { port: serving.port } };
  for (const container of given) {
    const serves = Boolean(container.ports?.length);
    const aimed = (probe: Probe): Probe => forKubelet(serves ? aimedAt(serving.port, probe) : probe);
    const readiness = container.readinessProbe && readinessOf(container.readinessProbe, serving.port);
    if (serves && portOf(readiness) !== serving.port) plan.helper.readinessProbe = { ...portIsOpen, ...EAGER };
    plan.containers.push({
      ...container,
      readinessProbe: readiness && relayedIfNeeded(readiness, serving, plan.relayed),
      livenessProbe: container.livenessProbe && aimed(container.livenessProbe),
      startupProbe: container.startupProbe && everySecond(aimed(container.startupProbe)),
    });
  }

  // When a startup probe passes, the kubelet at once runs every readiness probe of the pod that has yet to pass.
  // One on the container itself would hold back its liveness probe, so then it goes on the helper.
  const slow = plan.containers.filter(({ readinessProbe }) => (readinessProbe?.periodSeconds ?? 1) > 1);
  for (const container of slow) {
    const { readinessProbe: probe = {}, livenessProbe, startupProbe } = container;
    if (!livenessProbe && !startupProbe) container.startupProbe = promptFrom(probe);
    else plan.helper.startupProbe ??= promptFrom(probe.exec ? { ...probe, exec: undefined, ...portIsOpen } : probe);
  }
  return plan;
}

function portOf({ httpGet, tcpSocket, grpc }: Probe = {}): number | string | undefined {
  return (httpGet ?? tcpSocket ?? grpc)?.port;
}

/** Kubernetes wants a scheme in capitals, and to a kubelet loopback is the node. */
function forKubelet({ httpGet, tcpSocket, ...probe }: Probe): Probe {
  const elsewhere = (host = ""): string | undefined => (host && !LOOPBACK.test(host) ? host : undefined);
  return {
    ...probe,
    httpGet: httpGet && { ...httpGet, host: elsewhere(httpGet.host), scheme: httpGet.scheme?.toUpperCase() || "HTTP" },
    tcpSocket: tcpSocket && { ...tcpSocket, host: elsewhere(tcpSocket.host) },
  };
}

/** Knative sends a readiness probe to 127.0.0.1 whatever its host, and an application may insist on that name. */
function readinessOf(given: Probe, servingPort: number): Probe {
  const { httpGet, tcpSocket, ...rest } = forKubelet(aimedAt(servingPort, given));
  const headers = httpGet?.httpHeaders ?? [];
  const hasHost = headers.some(({ name }) => name?.toLowerCase() === "host");
  const httpHeaders = hasHost ? headers : [...headers, { name: "Host", value: `127.0.0.1:${httpGet?.port}` }];
  const probe = {
    ...rest,
    httpGet: httpGet && { ...httpGet, host: undefined, httpHeaders },
    tcpSocket: tcpSocket && { ...tcpSocket, host: undefined },
  };
  if (!probe.periodSeconds) return { ...probe, ...EAGER };
  // Nothing prompts a kubelet to probe several times in a row.
  return (probe.successThreshold ?? 1) > 1 ? everySecond(probe) : probe;
}

/** It passes sooner, and has at least as long before it fails. */
function everySecond(probe: Probe): Probe {
  const period = probe.periodSeconds || 10;
  const attempts = (probe.failureThreshold || 3) * period + (period > 1 ? 1 : 0);
  return { ...probe, periodSeconds: 1, failureThreshold: Math.min(attempts, ENDLESS - 1) };
}

function promptFrom(probe: Probe): Probe {
  return { ...probe, periodSeconds: 1, successThreshold: 1, failureThreshold: ENDLESS };
}

/** The serving port has to be open to the network anyway. Any other may be open to loopback alone. */
function relayedIfNeeded(probe: Probe, { port, h2c, detectHttp2 }: Serving, relayed: string[]): Probe {
  const plainHttp = probe.httpGet?.scheme === "HTTP";
  const anotherPort = portOf(probe) !== port;
  const tryH2c = plainHttp && detectHttp2 && (h2c || anotherPort);
  if (!tryH2c && !(anotherPort && (plainHttp || probe.tcpSocket))) return probe;
  const path = `${PROBE_PATH}${relayed.push(describeForRelay(probe, tryH2c)) - 1}`;
  // The helper keeps the probe's own timeout, for each protocol.
  const timeoutSeconds = (probe.timeoutSeconds || 1) * (tryH2c ? 2 : 1) + 1;
  return { ...probe, tcpSocket: undefined, httpGet: { path, port: HELPER_PORT }, timeoutSeconds };
}
