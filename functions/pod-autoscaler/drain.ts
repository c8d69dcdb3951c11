// A pod is marked before it is scaled away. The activators then send it nothing new, and its ReplicaSet picks it first.
import { conditionOf } from "../../shared/api/conditions.ts";
import { type Deployment, Pod } from "../../shared/api/kubernetes.ts";
import { ANNOTATION, createdAt, timestamp } from "../../shared/api/metadata.ts";
import type { Pass } from "../../shared/reconcile/pass.ts";
import type { Reading } from "../../shared/serving/scaling/meter.ts";
import { omitKeys, type StringMap } from "../../shared/util/json.ts";

const DELETION_COST = "controller.kubernetes.io/pod-deletion-cost";
const LOWEST_COST = String(-(2 ** 31) + 1);
const DEFAULT_GRACE_SECONDS = 30;

/** The pods beyond `scale`, and the marked ones that are needed after all. */
export interface Retirement {
  leaving: Pod[];
  recalled: Pod[];
}

export async function planRetirement(pass: Pass, { metadata, spec }: Deployment, scale: number): Promise<Retirement> {
  const pods = (await pass.api.list(Pod, metadata.namespace, spec.selector?.matchLabels, { unreadable() {} })).filter(
    isAlive,
  );
  const surplus = pods.sort(firstToGo).slice(0, Math.max(pods.length - scale, 0));
  // Unless the replicas are to fall, a surplus is the surge of a rolling restart, or is already on its way out.
  const leaving = scale < (spec.replicas ?? 0) ? surplus : surplus.filter(isMarked);
  return { leaving, recalled: pods.filter((pod) => isMarked(pod) && !leaving.includes(pod)) };
}

export async function recall(pass: Pass, pods: Pod[]): Promise<void> {
  const isMark = (key: string): boolean => key === ANNOTATION.retiring || key === DELETION_COST;
  await Promise.all(pods.map((pod) => annotate(pass, pod, omitKeys(pod.metadata.annotations, isMark))));
}

/** Marks the pods. Gives whether each has finished its requests, or has had its time for them. */
export async function drain(pass: Pass, pods: Pod[], { drained }: Reading): Promise<boolean> {
  const mark = { [ANNOTATION.retiring]: timestamp(pass.now()), [DELETION_COST]: LOWEST_COST };
  const unmarked = pods.filter((pod) => Number.isNaN(markedAt(pod)));
  const marked = await Promise.all(
    unmarked.map((pod) => annotate(pass, pod, { ...pod.metadata.annotations, ...mark })),
  );
  // The reading is older than the new marks, so it cannot vouch for those pods.
  const busy = pods.filter((pod) => !unmarked.includes(pod) && !drained.includes(pod.metadata.uid ?? ""));
  const deadline = Math.max(...[...marked, ...busy].map(deadlineOf));
  if (pass.now() >= deadline) return true;
  pass.wakeAt(deadline);
  return false;
}

function annotate(pass: Pass, pod: Pod, annotations: StringMap): Promise<Pod> {
  return pass.api.update(Pod, { ...pod, metadata: { ...pod.metadata, annotations } });
}

/** As a ReplicaSet counts: an evicted pod stays listed, but is none of its replicas. */
function isAlive({ metadata, status }: Pod): boolean {
  return !metadata.deletionTimestamp && status?.phase !== "Failed" && status?.phase !== "Succeeded";
}

/** A ReplicaSet takes unready pods first whatever their cost, so they must be first here too. */
function firstToGo(a: Pod, b: Pod): number {
  const isReady = (pod: Pod): boolean => conditionOf(pod)?.status === "True";
  return (
    Number(isReady(a)) - Number(isReady(b)) ||
    Number(isMarked(b)) - Number(isMarked(a)) ||
    createdAt(b) - createdAt(a) ||
    (a.metadata.name < b.metadata.name ? 1 : -1)
  );
}

function isMarked({ metadata }: Pod): boolean {
  return metadata.annotations?.[ANNOTATION.retiring] !== undefined;
}

function markedAt({ metadata }: Pod): number {
  return Date.parse(metadata.annotations?.[ANNOTATION.retiring] ?? "");
}

function deadlineOf(pod: Pod): number {
  return markedAt(pod) + (pod.spec?.terminationGracePeriodSeconds ?? DEFAULT_GRACE_SECONDS) * 1000;
}
