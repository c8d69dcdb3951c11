// SIMULATED parts of a cluster that runs Knative. Each does the same work for an event, whatever the cluster's size.
import { setTimeout as sleep } from "node:timers/promises";
import { nodeDuties, runningStatus } from "../../../infra/fakes/simulated/kubelet.ts";
import type { KubernetesClient } from "../../../infra/kubernetes/client.ts";
import { Reflector } from "../../../infra/kubernetes/reflector.ts";
import { conditionOf, isReady } from "../../../shared/api/conditions.ts";
import { Ingress, PodAutoscaler, ServerlessService } from "../../../shared/api/internal.ts";
import { Pod } from "../../../shared/api/kubernetes.ts";
import { childMetadata, LABEL, timestamp } from "../../../shared/api/metadata.ts";
import type { Log } from "../../../shared/util/log.ts";

/** About what a real kubelet takes with an image that it has. */
const POD_START_MS = 1100;

export interface Surroundings {
  api: KubernetesClient;
  log: Log;
  signal: AbortSignal;
}

/** Hands each new version of an object to `act`. A lost race is left to the event of the write that won it. */
export function follow({ api, log, signal }: Surroundings, scope, act: (object) => unknown): Promise<void> {
  const onChange = ({ after }): void => {
    Promise.resolve(after && act(after)).catch((error) => {
      if (!signal.aborted && !error.stale) log.error({}, `a stand-in failed: ${error.message}`);
    });
  };
  return new Reflector(api, { ...scope, whole: true }, { onChange, remembers: () => false, log, signal }).listed;
}

export function kubelet(around: Surroundings): Promise<void> {
  const duties = nodeDuties(around.api);
  let started = 0;
  return follow(around, { kind: Pod, label: LABEL.revision }, async (pod) => {
    if (pod.metadata.deletionTimestamp) return duties.finishDeleting(pod);
    if (!pod.spec.nodeName) return duties.bind(pod);
    if (pod.status.podIP) return;
    await sleep(POD_START_MS);
    const status = { ...runningStatus(pod, ++started), startTime: timestamp(Date.now()) };
    await around.api.updateStatus(Pod, { ...pod, status });
  });
}

/** In place of a net-* controller. */
export function ingressController(around: Surroundings): Promise<void> {
  const loadBalancer = { ingress: [{ domainInternal: "gateway.gateway.svc.cluster.local" }] };
  return follow(around, { kind: Ingress }, (ingress) => {
    const { generation } = ingress.metadata;
    if (ingress.status?.observedGeneration === generation) return;
    const status = {
      observedGeneration: generation,
      conditions: ["LoadBalancerReady", "NetworkConfigured", "Ready"].map((type) => condition(type, "True")),
      publicLoadBalancer: loadBalancer,
      privateLoadBalancer: loadBalancer,
    };
    return around.api.updateStatus(Ingress, { ...ingress, status });
  });
}

/** In place of Knative's: it asks for an address, and reports the initial scale once that is reached. It never scales. */
export async function autoscaler(around: Surroundings): Promise<void> {
  const { api } = around;
  const report = (autoscaler, address, pods: number, done: boolean) => {
    const states = {
      Active: pods > 0 ? "True" : "False",
      Ready: pods > 0 ? "True" : "False",
      ScaleTargetInitialized: "True",
    };
    const status = {
      observedGeneration: autoscaler.metadata.generation,
      serviceName: address?.status.serviceName ?? "",
      metricsServiceName: address?.status.privateServiceName ?? "",
      actualScale: done ? pods : 0,
      desiredScale: pods,
      conditions: Object.entries(states).map(([type, state]) => condition(type, done ? state : "Unknown")),
    };
    return api.updateStatus(PodAutoscaler, { ...autoscaler, status });
  };
  await follow(around, { kind: PodAutoscaler }, async (autoscaler) => {
    if (autoscaler.status) return;
    const { name, labels } = autoscaler.metadata;
    const { scaleTargetRef: objectRef, protocolType } = autoscaler.spec;
    const reported = await report(autoscaler, undefined, initialScale(autoscaler), false);
    const metadata = childMetadata(reported, name, labels, {});
    await api.create(ServerlessService, { metadata, spec: { mode: "Proxy", objectRef, protocolType } });
  });
  await follow(around, { kind: ServerlessService }, async function onAddress(address) {
    if (!address.status?.serviceName) return;
    const autoscaler = await api.get(PodAutoscaler, address.metadata.namespace, address.metadata.name);
    if (!autoscaler || conditionOf(autoscaler, "ScaleTargetInitialized")?.status === "True") return;
    const pods = initialScale(autoscaler);
    if (pods > 0 && !isReady(address)) return;
    await report(autoscaler, address, pods, true).catch((error) =>
      error.stale ? onAddress(address) : Promise.reject(error),
    );
  });
}

function initialScale({ metadata }): number {
  return Number(metadata.annotations["autoscaling.knative.dev/initial-scale"]);
}

function condition(type: string, status: string) {
  return { type, status, lastTransitionTime: timestamp(Date.now()) };
}
