import type { Container, PodSpec, Volume } from "../../shared/api/pod.ts";
import type { Revision } from "../../shared/api/serving.ts";
import type { Settings } from "../../shared/config/settings.ts";

interface MountedVolume {
  volume: Volume & { downwardAPI?: object };
  mount: NonNullable<Container["volumeMounts"]>[number];
}

export function fromField(fieldPath: string): { fieldRef: { apiVersion: string; fieldPath: string } } {
  return { fieldRef: { apiVersion: "v1", fieldPath } };
}

/** What the operator has asked to be mounted in the sidecar, for its extensions. */
export function sidecarVolumes({ metadata }: Revision, { features, deployment }: Settings): MountedVolume[] {
  const mounted: MountedVolume[] = [];
  const flag = "queueproxy.mount-podinfo";
  const asked = metadata.annotations?.["features.knative.dev/queueproxy-podinfo"]?.toLowerCase() === "enabled";
  if (features.enabled.has(flag) || (asked && features.permitted.has(flag))) {
    const downwardAPI = { defaultMode: 0o644, items: [{ path: "annotations", ...fromField("metadata.annotations") }] };
    mounted.push({
      volume: { name: "pod-info", downwardAPI },
      mount: { name: "pod-info", mountPath: "/etc/podinfo", readOnly: true },
    });
  }
  const sources = deployment.sidecar.tokenAudiences.map((audience) => ({
    serviceAccountToken: { audience, path: audience, expirationSeconds: 3600 },
  }));
  if (sources.length > 0) {
    const name = "knative-token-volume";
    mounted.push({ volume: { name, projected: { sources } }, mount: { name, mountPath: "/var/run/secrets/tokens" } });
  }
  return mounted;
}

/** Puts each container's /var/log where a log collector on the node finds it. */
export function withVarLog(pod: PodSpec): PodSpec {
  const name = "knative-var-log";
  const env = [
    { name: "K_INTERNAL_POD_NAME", valueFrom: fromField("metadata.name") },
    { name: "K_INTERNAL_POD_NAMESPACE", valueFrom: fromField("metadata.namespace") },
  ];
  const containers = pod.containers?.map((container) => {
    const mount = {
      name,
      mountPath: "/var/log",
      subPathExpr: `$(K_INTERNAL_POD_NAMESPACE)_$(K_INTERNAL_POD_NAME)_${container.name}`,
    };
    return {
      ...container,
      env: [...(container.env ?? []), ...env],
      volumeMounts: [...(container.volumeMounts ?? []), mount],
    };
  });
  return { ...pod, containers, volumes: [...(pod.volumes ?? []), { name, emptyDir: {} }] };
}
