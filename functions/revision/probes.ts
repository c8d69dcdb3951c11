import type { Probe } from "../../shared/api/pod.ts";

const LOOPBACK = "127.0.0.1";

/** A probe may name the serving port by leaving it out, or by the name that the user gave it. */
export function aimedAt(servingPort: number, probe: Probe): Probe {
  const { httpGet, tcpSocket, grpc } = probe;
  const port = (given: number | string | undefined): number =>
    typeof given === "number" && given > 0 ? given : servingPort;
  return {
    ...probe,
    httpGet: httpGet && { ...httpGet, port: port(httpGet.port) },
    tcpSocket: tcpSocket && { ...tcpSocket, port: port(tcpSocket.port) },
    grpc: grpc && { ...grpc, port: port(grpc.port) },
  };
}

/** A readiness probe as the sidecar reads it, with its fields in the order that Knative writes them. */
export function probeForSidecar(given: Probe, servingPort: number): object {
  // The sidecar cannot run a command in another container. The kubelet does that, and the sidecar waits for the port.
  const { httpGet, tcpSocket, grpc, ...timing } = aimedAt(
    servingPort,
    given.exec ? { ...given, tcpSocket: {} } : given,
  );
  return {
    httpGet: httpGet && {
      path: httpGet.path || undefined,
      port: httpGet.port,
      host: LOOPBACK,
      scheme: httpGet.scheme || "HTTP",
      httpHeaders: httpGet.httpHeaders?.length
        ? httpGet.httpHeaders.map(({ name = "", value = "" }) => ({ name, value }))
        : undefined,
    },
    tcpSocket: tcpSocket && { port: tcpSocket.port, host: LOOPBACK },
    grpc: grpc && { port: grpc.port, service: grpc.service ?? null },
    initialDelaySeconds: timing.initialDelaySeconds || undefined,
    timeoutSeconds: timing.timeoutSeconds || (timing.periodSeconds ? 1 : undefined),
    periodSeconds: timing.periodSeconds || undefined,
    successThreshold: timing.successThreshold || undefined,
    failureThreshold: timing.failureThreshold || undefined,
  };
}
