import { conditionOf } from "../../shared/api/conditions.ts";
import type { PodAutoscaler } from "../../shared/api/internal.ts";
import type { Deployment } from "../../shared/api/kubernetes.ts";
import { createdAt } from "../../shared/api/metadata.ts";
import type { Revision } from "../../shared/api/serving.ts";
import { routingState, routingStateSince } from "../../shared/serving/revisions.ts";
import { retriedAt } from "./retries.ts";

/** What a pass has seen of a Revision's pods. */
export class PodProgress {
  /** It has reached its initial scale at some time. */
  readonly started: boolean;
  readonly wanted: number;
  readonly ready: number;
  readonly began: number;
  readonly deadline: number;
  readonly overdue: boolean;
  /** A retry has begun, and has neither succeeded nor run out of time. */
  readonly retrying: boolean;

  constructor(revision: Revision, deployment: Deployment, autoscaler: PodAutoscaler | undefined, now: number) {
    this.started = conditionOf(autoscaler, "ScaleTargetInitialized")?.status === "True";
    this.wanted = deployment.spec.replicas ?? 0;
    this.ready = deployment.status?.readyReplicas ?? 0;
    // A new autoscaler does not know that an old Revision once started, so the Revision gets time to show it again.
    const born = autoscaler ? Math.max(createdAt(deployment), createdAt(autoscaler)) : now;
    // So does one that was put aside before it could start, once a Route names it.
    const named = routingState(revision) === "active" && conditionOf(revision)?.status !== "False";
    const retried = retriedAt(revision);
    this.began = Math.max(born, retried, named ? Math.min(routingStateSince(revision), now) : 0);
    // As in Kubernetes, each pod that becomes ready starts the count again.
    const progressed = this.ready > 0 ? Math.min(progressedAt(deployment), now) : 0;
    this.deadline = Math.max(this.began, progressed) + (deployment.spec.progressDeadlineSeconds ?? 0) * 1000;
    this.overdue = !this.started && now >= this.deadline;
    this.retrying = retried > 0 && now < this.deadline && !(this.started && this.ready > 0);
  }

  /** Pods are missing that matter: any of the initial ones, or later the last one. */
  get lacksPods(): boolean {
    return this.started ? this.wanted > 0 && this.ready === 0 : this.ready < this.wanted;
  }
}

function progressedAt({ status }: Deployment): number {
  const progressing = status?.conditions?.find(({ type }) => type === "Progressing");
  return (progressing?.status === "True" && Date.parse(progressing.lastUpdateTime ?? "")) || 0;
}
