import { servicePort } from "../../shared/api/internal.ts";
import type { ServicePort } from "../../shared/api/kubernetes.ts";
import { USER_PORT } from "../../shared/api/names.ts";
import { SIDECAR_METRICS_PORTS, SIDECAR_TLS_PORT, sidecarPort } from "../../shared/api/sidecar.ts";
import type { Profile } from "../../shared/config/profile.ts";

export interface Ports {
  public: ServicePort[];
  private: ServicePort[];
}

export function portsFor(protocol: string | undefined, dataPlane: Profile["dataPlane"]): Ports {
  const overTcp = (ports: ServicePort[]): ServicePort[] => ports.map((port) => ({ ...port, protocol: "TCP" }));
  const main = { ...servicePort(protocol), targetPort: dataPlane === "knative" ? sidecarPort(protocol) : USER_PORT };
  const privateMain = { ...main, port: 80 };
  if (dataPlane === "knap") return { public: overTcp([main]), private: overTcp([privateMain]) };

  const tls = { name: "https", port: 443, targetPort: SIDECAR_TLS_PORT };
  const metrics = SIDECAR_METRICS_PORTS.map(({ name, port }) => ({ name, port, targetPort: name }));
  // Istio lets traffic reach a pod's own address only on a port that some Service exposes.
  const direct = { name: `${main.name}-istio`, port: sidecarPort(protocol), targetPort: main.targetPort };
  return { public: overTcp([main, tls]), private: overTcp([privateMain, tls, ...metrics, direct]) };
}
