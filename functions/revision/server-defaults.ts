// What the API server adds to a pod template. Spelling it out lets an unchanged Deployment compare equal.
// Anything missed here costs one dry run and one update, not a loop.
import type { Deployment } from "../../shared/api/kubernetes.ts";
import { type Container, PROBE_FIELDS, type Probe, type Volume } from "../../shared/api/pod.ts";
import { parseImageReference } from "../../shared/util/text/image.ts";

type TemplateSpec = NonNullable<NonNullable<Deployment["spec"]["template"]>["spec"]>;

const FILE_MODE = 0o644;

export function withServerDefaults(pod: TemplateSpec): TemplateSpec {
  return {
    dnsPolicy: "ClusterFirst",
    restartPolicy: "Always",
    schedulerName: "default-scheduler",
    securityContext: {},
    ...pod,
    serviceAccount: pod.serviceAccountName,
    containers: pod.containers?.map(defaultContainer),
    initContainers: pod.initContainers?.map(defaultContainer),
    volumes: pod.volumes?.map(defaultVolume),
  };
}

function defaultContainer(given: Container): Container {
  const container: Container = {
    imagePullPolicy: followsLatest(given.image ?? "") ? "Always" : "IfNotPresent",
    terminationMessagePath: "/dev/termination-log",
    terminationMessagePolicy: "File",
    ...given,
    resources: given.resources ?? {},
    env: given.env?.map((variable) => ({
      ...variable,
      value: variable.value || undefined,
      valueFrom: variable.valueFrom && defaultSource(variable.valueFrom),
    })),
    volumeMounts: given.volumeMounts?.map((mount) => ({ ...mount, readOnly: mount.readOnly || undefined })),
  };
  for (const field of PROBE_FIELDS) container[field] = given[field] && defaultProbe(given[field]);
  return container;
}

type Source = NonNullable<NonNullable<Container["env"]>[number]["valueFrom"]>;

function defaultSource({ fieldRef, ...source }: Source): Source {
  return { ...source, fieldRef: fieldRef && { apiVersion: "v1", ...fieldRef } };
}

function followsLatest(image: string): boolean {
  const { tag, digest } = parseImageReference(image) ?? {};
  return tag === undefined ? digest === undefined : tag === "latest";
}

function defaultProbe(probe: Probe): Probe {
  return {
    ...probe,
    httpGet: probe.httpGet && { path: "/", scheme: "HTTP", ...probe.httpGet },
    initialDelaySeconds: probe.initialDelaySeconds || undefined,
    periodSeconds: probe.periodSeconds || 10,
    timeoutSeconds: probe.timeoutSeconds || 1,
    successThreshold: probe.successThreshold || 1,
    failureThreshold: probe.failureThreshold || 3,
  };
}

function defaultVolume(volume: Volume): Volume {
  const { configMap, secret, projected } = volume;
  return {
    ...volume,
    configMap: configMap && { defaultMode: FILE_MODE, ...configMap },
    secret: secret && { defaultMode: FILE_MODE, ...secret },
    projected: projected && { defaultMode: FILE_MODE, ...projected },
  };
}
