// The pod as Knative's data plane needs it. It must equal Knative's own to the letter, order included:
// otherwise handing a Revision back would restart its pods.
import { controllerOf, LABEL } from "../../shared/api/metadata.ts";
import { SYSTEM_NAMESPACE } from "../../shared/api/names.ts";
import { type Container, type PodSpec, type Probe, servingContainer } from "../../shared/api/pod.ts";
import type { Revision } from "../../shared/api/serving.ts";
import {
  SIDECAR_ADMIN_PORT,
  SIDECAR_METRICS_PORTS,
  SIDECAR_NAME,
  SIDECAR_TLS_PORT,
  sidecarPort,
} from "../../shared/api/sidecar.ts";
import type { Settings } from "../../shared/config/settings.ts";
import { protocolOf } from "../../shared/serving/revisions.ts";
import { aimedAt, probeForSidecar } from "./probes.ts";
import { sidecarResources } from "./sidecar-resources.ts";
import { fromField, sidecarVolumes, withVarLog } from "./sidecar-volumes.ts";

const PROFILING_PORT = 8008;

export function withSidecar(pod: PodSpec, userPort: number, revision: Revision, settings: Settings): PodSpec {
  const extras = sidecarVolumes(revision, settings);
  const sidecar = {
    ...buildSidecar(pod, userPort, revision, settings),
    volumeMounts: extras.map(({ mount }) => mount),
  };
  const shaped = {
    ...pod,
    containers: pod.containers?.map((container) => behindSidecar(container, userPort, settings)),
    volumes: [...(pod.volumes ?? []), ...extras.map(({ volume }) => volume)],
  };
  const { containers = [], ...rest } = settings.observability.collectVarLog ? withVarLog(shaped) : shaped;
  return { ...rest, containers: [...containers, sidecar] };
}

function behindSidecar(given: Container, userPort: number, { features }: Settings): Container & { lifecycle: object } {
  const { readinessProbe, livenessProbe, startupProbe } = given;
  const container = {
    ...given,
    // The application keeps running until the sidecar has finished its requests.
    lifecycle: { preStop: { httpGet: { path: "/wait-for-drain", port: SIDECAR_ADMIN_PORT, scheme: "HTTP" } } },
    readinessProbe: readinessProbe?.exec ? readinessProbe : undefined,
  };
  if (!given.ports?.length) return container;
  const liveness = features.enabled.has("multi-container-probing")
    ? livenessProbe
    : livenessProbe && withoutPort(livenessProbe);
  return {
    ...container,
    livenessProbe: liveness && aimedAt(userPort, liveness),
    startupProbe: startupProbe && aimedAt(userPort, startupProbe),
  };
}

function withoutPort({ httpGet, tcpSocket, ...probe }: Probe): Probe {
  return { ...probe, httpGet: httpGet && { ...httpGet, port: 0 }, tcpSocket: tcpSocket && { ...tcpSocket, port: 0 } };
}

function buildSidecar(pod: PodSpec, userPort: number, revision: Revision, settings: Settings): Container {
  const serving = servingContainer(pod) ?? {};
  const port = sidecarPort(protocolOf(revision));
  const ports = [
    ...SIDECAR_METRICS_PORTS,
    ...(settings.observability.profiling ? [{ name: "profiling-port", port: PROFILING_PORT }] : []),
    { name: "queue-port", port },
    { name: "https-port", port: SIDECAR_TLS_PORT },
  ];
  const { exec: _exec, grpc: _grpc, tcpSocket: _tcp, ...timing } = serving.readinessProbe ?? {};
  return {
    name: SIDECAR_NAME,
    image: settings.deployment.sidecar.image,
    env: environment(pod, userPort, revision, settings),
    ports: ports.map(({ name, port }) => ({ name, containerPort: port, protocol: "TCP" })),
    readinessProbe: serving.readinessProbe && {
      ...timing,
      httpGet: { port, httpHeaders: [{ name: "K-Network-Probe", value: "queue" }] },
    },
    resources: sidecarResources(revision, serving, settings),
    securityContext: {
      allowPrivilegeEscalation: false,
      capabilities: { drop: ["ALL"] },
      readOnlyRootFilesystem: true,
      runAsNonRoot: true,
      seccompProfile: { type: "RuntimeDefault" },
    },
  };
}

function environment(pod: PodSpec, userPort: number, revision: Revision, settings: Settings): Container["env"] {
  const { metadata, spec = {} } = revision;
  const { enabled } = settings.features;
  const owner = controllerOf(revision);
  const variables = {
    SERVING_NAMESPACE: metadata.namespace,
    SERVING_SERVICE: metadata.labels?.[LABEL.service],
    SERVING_CONFIGURATION: owner?.kind === "Configuration" ? owner.name : "",
    SERVING_REVISION: metadata.name,
    QUEUE_SERVING_PORT: sidecarPort(protocolOf(revision)),
    QUEUE_SERVING_TLS_PORT: SIDECAR_TLS_PORT,
    CONTAINER_CONCURRENCY: spec.containerConcurrency ?? 0,
    REVISION_TIMEOUT_SECONDS: spec.timeoutSeconds ?? 0,
    REVISION_RESPONSE_START_TIMEOUT_SECONDS: spec.responseStartTimeoutSeconds ?? 0,
    REVISION_IDLE_TIMEOUT_SECONDS: spec.idleTimeoutSeconds ?? 0,
    SERVING_POD: fromField("metadata.name"),
    SERVING_POD_IP: fromField("status.podIP"),
    SERVING_LOGGING_CONFIG: settings.logging.config,
    SERVING_LOGGING_LEVEL: settings.logging.sidecarLevel,
    USER_PORT: userPort,
    SYSTEM_NAMESPACE,
    SERVING_READINESS_PROBE: readinessProbes(pod, userPort, enabled.has("multi-container-probing")),
    HOST_IP: fromField("status.hostIP"),
    ENABLE_HTTP2_AUTO_DETECTION: enabled.has("autodetect-http2"),
    ENABLE_HTTP_FULL_DUPLEX:
      metadata.annotations?.["features.knative.dev/http-full-duplex"]?.toLowerCase() === "enabled",
    ...settings.deployment.sidecar.tls,
    ENABLE_MULTI_CONTAINER_PROBES: enabled.has("multi-container-probing"),
    OBSERVABILITY_CONFIG: goJson(settings.observability.forSidecar),
  };
  return Object.entries(variables).map(([name, value = ""]) =>
    typeof value === "object" ? { name, valueFrom: value } : { name, value: String(value) },
  );
}

function readinessProbes(pod: PodSpec, userPort: number, ofAllContainers: boolean): string {
  const serving = servingContainer(pod);
  const main = serving?.readinessProbe && probeForSidecar(serving.readinessProbe, userPort);
  if (!ofAllContainers) return main ? goJson(main) : "";
  const others = (pod.containers ?? []).flatMap((container) => {
    const probe = container === serving ? undefined : container.readinessProbe;
    return probe && !probe.exec ? [probeForSidecar(probe, userPort)] : [];
  });
  return goJson([main ?? null, ...others]);
}

/** JSON as Go writes it, with the characters escaped that are special in HTML. */
function goJson(value: unknown): string {
  return JSON.stringify(value).replace(
    /[<>&\u2028\u2029]/g,
    (special) => `\\u${special.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}
