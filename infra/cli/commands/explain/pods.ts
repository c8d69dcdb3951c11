// What a Revision's pods say while they exist, which is long before Knative's own controller reports it.
import { conditionOf } from "../../../../shared/api/conditions.ts";
import { HELPER_NAME } from "../../../../shared/api/helper.ts";
import { type ContainerStatus, Event, type Pod } from "../../../../shared/api/kubernetes.ts";
import { servingContainer } from "../../../../shared/api/pod.ts";
import { SIDECAR_NAME } from "../../../../shared/api/sidecar.ts";
import {
  aboutApplication,
  diagnosePods,
  fatalProbeAmong,
  IMAGE_FAILURES,
  lastExitOf,
  newestFirst,
  unreadyPods,
} from "../../../../shared/serving/diagnosis.ts";
import {
  type Account,
  crashed,
  failingHelper,
  failingProbe,
  lacking,
  needIn,
  unavailableImage,
  unschedulable,
  withDetail,
} from "./advice.ts";
import type { Workload } from "./family.ts";
import type { Finding } from "./finding.ts";
import type { LenientReader } from "./reader.ts";
import { referenceTo } from "./tree.ts";

const PODS_ASKED = 3;
/** How a container ends when the kubelet stops it: tidily, by SIGKILL, or by SIGTERM. */
const STOPPED_CODES = [0, 137, 143];

export async function findInPods(reader: LenientReader, workload: Workload, now: number): Promise<Finding | undefined> {
  const { deployment, pods } = workload;
  const { blocker: refusal } = diagnosePods({ deployment, pods: [], warnings: [], now });
  if (deployment && refusal)
    return {
      problem: "PodRefused",
      blocker: referenceTo(deployment),
      cause: withDetail("Kubernetes refuses to create its pod", refusal.message),
      next: "Change the template, or the quota, policy or ServiceAccount that the refusal names.",
    };
  const findings = await Promise.all(
    unreadyPods(pods)
      .slice(0, PODS_ASKED)
      .map(async (pod) => {
        const about = { "involvedObject.uid": pod.metadata.uid ?? "", type: "Warning" };
        const warnings = aboutApplication(newestFirst(await reader.list(Event, {}, about)));
        return { blocker: referenceTo(pod), ...accountOf(pod, warnings, workload, now) };
      }),
  );
  return findings.find(({ usual }) => !usual) ?? findings.find(({ problem }) => problem !== "Starting") ?? findings[0];
}

/** The registry's own answer, which the pod's status soon replaces with "backing off". */
export function pullFailureAmong(warnings: Event[]): string | undefined {
  return warnings.find(({ message = "" }) => /^Failed to pull image|^Container image .* is not present/.test(message))
    ?.message;
}

export function mayHaveBeenStopped(exitCode: number, reason: string | undefined): boolean {
  return reason !== "OOMKilled" && STOPPED_CODES.includes(exitCode);
}

function accountOf(listed: Pod, warnings: Event[], { revision }: Workload, now: number): Account {
  const pod = doubtingRestarted(listed);
  const { name, namespace = "" } = pod.metadata;
  const { crash, blocker, delay } = diagnosePods({ deployment: undefined, pods: [pod], warnings, now });
  const { initContainerStatuses = [], containerStatuses = [] } = pod.status ?? {};
  const statusOf = (container: string | undefined): ContainerStatus | undefined =>
    [...initContainerStatuses, ...containerStatuses].find((each) => each.name === container);

  const helper = failingHelper((crash ?? blocker ?? delay)?.message);
  if (helper) return helper;
  const crashing = crash && statusOf(crash.container);
  if (crashing) return accountOfExit(name, crashing, fatalProbeAmong(warnings, pod.spec?.containers));
  if (blocker && IMAGE_FAILURES.includes(blocker.reason)) {
    const { image, state } = statusOf(blocker.container) ?? {};
    return unavailableImage(image, pullFailureAmong(warnings) ?? state?.waiting?.message);
  }
  // A cluster that adds nodes on demand passes through this.
  const placement = conditionOf(pod, "PodScheduled");
  if (placement?.status === "False") return { ...unschedulable(placement.message), usual: true };
  const need = needIn(delay?.message);
  if (need) return lacking(need, namespace);

  const describe = `kubectl describe pod ${name} -n ${namespace}`;
  if (delay && !delay.usual)
    return {
      problem: "PodSetup",
      cause: delay.message,
      next: `See the whole story with: ${describe}`,
      usual: !delay.container,
    };
  if (!delay?.container)
    return {
      problem: "Starting",
      cause: delay?.message ?? "The pod is starting.",
      next: `Wait, or see: ${describe}`,
      usual: true,
    };
  // Knative's sidecar and knap's helper probe the application, and are the ones that show as not ready.
  const container =
    ([SIDECAR_NAME, HELPER_NAME].includes(delay.container) && servingContainer(revision.spec ?? {})?.name) ||
    delay.container;
  const probe = warnings.find(({ reason }) => reason === "Unhealthy");
  return { ...failingProbe(probe?.message), usual: true, log: { pod: name, container, previous: false } };
}

function accountOfExit(pod: string, status: ContainerStatus, fatalProbe: Event | undefined): Account {
  const { name: container = "", state } = status;
  const { exitCode = 0, reason, message } = lastExitOf(status) ?? {};
  const probe = mayHaveBeenStopped(exitCode, reason) ? fatalProbe : undefined;
  return {
    ...(probe ? failingProbe(probe.message) : crashed(container, exitCode, reason)),
    lastWords: message,
    log: { pod, container, previous: !state?.terminated },
  };
}

/** Beside Knative's sidecar the application has no probe of its own, so it counts as ready between two crashes. */
function doubtingRestarted(pod: Pod): Pod {
  const containerStatuses = pod.status?.containerStatuses?.map((each) =>
    (each.restartCount ?? 0) > 1 ? { ...each, ready: false } : each,
  );
  return { ...pod, status: { ...pod.status, containerStatuses } };
}
