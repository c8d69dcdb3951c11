// Pods from before the helper sleep for 5 s when deleted, and then lose their requests. The activators leave them alone
// once a pod with a helper is ready, so their Deployment keeps them for as long again as a request may last.
import type { Deployment } from "../../shared/api/kubernetes.ts";
import { isRecord } from "../../shared/util/json.ts";

type Spec = Deployment["spec"];

/** What the spec needs beyond the usual, until the last such pod is being deleted. */
export function whileSleepersRemain({ template, progressDeadlineSeconds = 0 }: Spec, live: Deployment): Spec {
  const { replicas = 0, updatedReplicas = 0, observedGeneration = 0 } = live.status ?? {};
  const rolling = observedGeneration < (live.metadata.generation ?? 0) || replicas > updatedReplicas;
  const begun = Boolean(live.spec.minReadySeconds) && rolling;
  if (!begun && !(live.spec.replicas && live.spec.template?.spec?.containers?.some(sleepsBeforeStop))) return {};
  const minReadySeconds = template?.spec?.terminationGracePeriodSeconds ?? 0;
  return {
    minReadySeconds,
    // Kubernetes wants the deadline to be the longer.
    progressDeadlineSeconds: Math.max(progressDeadlineSeconds, minReadySeconds + 1),
    // The new pods take all the load at once.
    strategy: { type: "RollingUpdate", rollingUpdate: { maxSurge: "100%", maxUnavailable: 0 } },
  };
}

function sleepsBeforeStop(container: object): boolean {
  const lifecycle: unknown = Reflect.get(container, "lifecycle");
  return isRecord(lifecycle) && isRecord(lifecycle.preStop) && "sleep" in lifecycle.preStop;
}
