import type { CoreService } from "../api/kubernetes.ts";

/** The port of a Service that stands for a gateway. */
export const GATEWAY_PORT = { name: "http2", appProtocol: "kubernetes.io/h2c", protocol: "TCP", port: 80 };

/** The address and the IP policy of a Kubernetes Service are the cluster's to choose; all else is as desired. */
export function keepAddress(desired: CoreService, live: CoreService): CoreService {
  if (desired.spec.type === "ExternalName" || live.spec.type === "ExternalName") return desired;
  const assigned = [
    "clusterIP",
    "clusterIPs",
    "ipFamilies",
    "ipFamilyPolicy",
    "internalTrafficPolicy",
    "trafficDistribution",
  ];
  const kept = Object.entries(live.spec).filter(([field]) => assigned.includes(field));
  return { ...desired, spec: { ...desired.spec, ...Object.fromEntries(kept) } };
}
