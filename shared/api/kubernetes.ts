// Kubernetes' own kinds. Only the fields that knap reads or sets are declared; the rest pass through.
import { z } from "zod";
import { podSpec } from "./pod.ts";
import {
  condition,
  fields,
  flag,
  integer,
  integerOrText,
  type Kind,
  object,
  opaque,
  resource,
  resourceFields,
  stringMap,
  text,
} from "./schema.ts";

const conditions = z.array(condition);

const deployment = object({
  ...resourceFields,
  spec: fields({
    replicas: integer,
    minReadySeconds: integer,
    progressDeadlineSeconds: integer,
    revisionHistoryLimit: integer,
    selector: fields({ matchLabels: stringMap }),
    strategy: opaque,
    template: fields({
      metadata: fields({ labels: stringMap, annotations: stringMap }),
      spec: podSpec.extend(
        fields({ restartPolicy: text, serviceAccount: text, terminationGracePeriodSeconds: integer }).shape,
      ),
    }),
  }),
  status: fields({
    observedGeneration: integer,
    replicas: integer,
    readyReplicas: integer,
    updatedReplicas: integer,
    conditions: z.array(condition.extend({ lastUpdateTime: text.optional() })),
  }).optional(),
});
export type Deployment = z.infer<typeof deployment>;
export const Deployment: Kind<Deployment> = {
  apiVersion: "apps/v1",
  kind: "Deployment",
  plural: "deployments",
  schema: deployment,
};

const horizontalPodAutoscaler = object({
  ...resourceFields,
  spec: fields({
    scaleTargetRef: fields({ apiVersion: text, kind: text, name: text }),
    minReplicas: integer,
    maxReplicas: integer,
    metrics: z.array(opaque),
    behavior: opaque,
  }),
});
export type HorizontalPodAutoscaler = z.infer<typeof horizontalPodAutoscaler>;
export const HorizontalPodAutoscaler: Kind<HorizontalPodAutoscaler> = {
  apiVersion: "autoscaling/v2",
  kind: "HorizontalPodAutoscaler",
  plural: "horizontalpodautoscalers",
  schema: horizontalPodAutoscaler,
};

const containerState = fields({
  running: opaque,
  waiting: fields({ reason: text, message: text }),
  terminated: fields({ exitCode: integer, reason: text, message: text }),
});
const containerStatus = fields({
  name: text,
  image: text,
  ready: flag,
  started: flag,
  restartCount: integer,
  state: containerState,
  lastState: containerState,
});
export type ContainerStatus = z.infer<typeof containerStatus>;

const pod = object({
  ...resourceFields,
  spec: podSpec.extend({ terminationGracePeriodSeconds: integer.optional() }).optional(),
  status: fields({
    phase: text,
    reason: text,
    message: text,
    podIP: text,
    conditions,
    containerStatuses: z.array(containerStatus),
    initContainerStatuses: z.array(containerStatus),
  }).optional(),
});
export type Pod = z.infer<typeof pod>;
export const Pod: Kind<Pod> = { apiVersion: "v1", kind: "Pod", plural: "pods", schema: pod };

const port = { name: text, port: integer, protocol: text, appProtocol: text };
const servicePort = fields({ ...port, targetPort: integerOrText });
export type ServicePort = z.infer<typeof servicePort>;

const coreService = object({
  ...resourceFields,
  spec: fields({
    type: text,
    clusterIP: text,
    externalName: text,
    sessionAffinity: text,
    selector: stringMap,
    ports: z.array(servicePort),
  }),
});
export type CoreService = z.infer<typeof coreService>;
export const CoreService: Kind<CoreService> = {
  apiVersion: "v1",
  kind: "Service",
  plural: "services",
  schema: coreService,
};

const addresses = z.array(object({ ip: text }));
const subset = fields({ addresses, notReadyAddresses: addresses, ports: z.array(fields(port)) });
export type EndpointSubset = z.infer<typeof subset>;

const endpoints = object({ ...resourceFields, subsets: z.array(subset).optional() });
export type Endpoints = z.infer<typeof endpoints>;
export const Endpoints: Kind<Endpoints> = {
  apiVersion: "v1",
  kind: "Endpoints",
  plural: "endpoints",
  schema: endpoints,
};

const configMap = object({ ...resourceFields, data: stringMap.optional() });
export type ConfigMap = z.infer<typeof configMap>;
export const ConfigMap: Kind<ConfigMap> = {
  apiVersion: "v1",
  kind: "ConfigMap",
  plural: "configmaps",
  schema: configMap,
};

const event = object({
  ...resourceFields,
  ...fields({
    involvedObject: fields({ apiVersion: text, kind: text, namespace: text, name: text, uid: text, fieldPath: text }),
    type: text,
    reason: text,
    message: text,
    count: integer,
    firstTimestamp: text.nullable(),
    lastTimestamp: text.nullable(),
    source: fields({ component: text }),
  }).shape,
});
export type Event = z.infer<typeof event>;
export const Event: Kind<Event> = { apiVersion: "v1", kind: "Event", plural: "events", schema: event };

export const Namespace: Kind = {
  apiVersion: "v1",
  kind: "Namespace",
  plural: "namespaces",
  clusterScoped: true,
  schema: resource,
};

const secret = object({ ...resourceFields, data: stringMap.optional() });
export const Secret: Kind<z.infer<typeof secret>> = {
  apiVersion: "v1",
  kind: "Secret",
  plural: "secrets",
  schema: secret,
};

const serviceAccount = object({ ...resourceFields, imagePullSecrets: z.array(fields({ name: text })).optional() });
export const ServiceAccount: Kind<z.infer<typeof serviceAccount>> = {
  apiVersion: "v1",
  kind: "ServiceAccount",
  plural: "serviceaccounts",
  schema: serviceAccount,
};
