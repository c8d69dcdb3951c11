import { type Conditions, failed, satisfied, type Verdict, waiting } from "../../shared/api/conditions.ts";
import type { PodAutoscaler } from "../../shared/api/internal.ts";
import { type Diagnosis, IMAGE_FAILURES } from "../../shared/serving/diagnosis.ts";
import { isAbandoned } from "./demand.ts";
import type { PodProgress } from "./progress.ts";

/** Reasons that are about the Revision's children rather than its pods, and end as soon as the children are in place. */
const CHILD_TROUBLE = ["NotOwned", "CreationFailed", "UpdateFailed"];

/** Whether the conditions hold an account of pods that failed. */
export function podsHaveFailed(conditions: Conditions): boolean {
  return [conditions.get("ResourcesAvailable"), conditions.get("ContainerHealthy")].some(
    ({ status, reason = "" }) => status === "False" && !CHILD_TROUBLE.includes(reason),
  );
}

export function reportShelved(conditions: Conditions): void {
  const message =
    "It was replaced before its pods became ready, so they were removed. It starts again if a Route names it.";
  for (const type of ["ContainerHealthy", "ResourcesAvailable"]) conditions.set(type, waiting("Deploying", message));
}

export function reportHealth(
  conditions: Conditions,
  progress: PodProgress,
  diagnosis: Diagnosis,
  autoscaler: PodAutoscaler,
): void {
  const resources = conditions.get("ResourcesAvailable");
  const podsHadFailed = podsHaveFailed(conditions);
  const { crash, blocker, delay } = diagnosis;
  // With no pod left to ask, the last account of a failure stands. They may have gone since the Deployment was read.
  const removed = isAbandoned(autoscaler) && !(crash ?? blocker ?? delay);
  if (podsHadFailed && (progress.wanted === 0 || removed)) {
    // A quota or a full cluster says nothing of a Revision that has worked, and must not rule out a rollback to it.
    if (progress.started) conditions.set("ResourcesAvailable", satisfied);
    return;
  }
  // It also stands during a retry, until the new pods are ready or have an account of their own.
  const retried = podsHadFailed && progress.retrying && progress.lacksPods;
  if (retried && !(crash ?? blocker) && (!delay || delay.usual)) return;

  // A Revision that failed is not well again merely because its new pods have yet to fail.
  const well = progress.started && !(podsHadFailed && progress.lacksPods);
  const late = (progress.overdue && progress.lacksPods) || (retried && !(crash && progress.started));
  // The account of a failure outlives the pods, so it must not quote trouble that may end before it does.
  const trouble = crash || late ? undefined : autoscalerTrouble(autoscaler);
  // A blocker is reported below, in steadier words than the kubelet's.
  const holdUp = blocker ? undefined : (trouble ?? delay?.message);
  const otherwise = well ? satisfied : waiting("Deploying", holdUp);

  if (crash)
    conditions.set("ContainerHealthy", fuller(conditions.get("ContainerHealthy"), failed(crash.reason, crash.message)));
  else conditions.set("ContainerHealthy", progress.ready > 0 ? satisfied : otherwise);

  if (blocker)
    conditions.set("ResourcesAvailable", steadyImageFailure(resources, failed(blocker.reason, blocker.message)));
  else if (late) conditions.set("ResourcesAvailable", fuller(resources, missedDeadline(progress, diagnosis)));
  else conditions.set("ResourcesAvailable", otherwise);
}

function missedDeadline({ ready, wanted }: PodProgress, { crash, delay }: Diagnosis): Verdict {
  const message = `Only ${ready} of ${wanted} pods became ready within the progress deadline.`;
  const detail = (delay ?? crash)?.message;
  return failed(delay?.reason ?? "ProgressDeadlineExceeded", detail ? `${message} ${detail}` : message);
}

/** A new pod's Events are not read at once, and an old one's expire. What they added to the same account stays. */
function fuller(previous: Verdict, current: Verdict): Verdict {
  const same = previous.status === current.status && previous.reason === current.reason;
  return same && previous.message?.startsWith(current.message ?? "") ? previous : current;
}

/** The kubelet alternates between the registry's answer and a bare "backing off". The answer is the one to keep. */
export function steadyImageFailure(previous: Verdict, current: Verdict): Verdict {
  const sameFailure = previous.status === "False" && IMAGE_FAILURES.includes(previous.reason ?? "");
  return sameFailure && current.reason === "ImagePullBackOff" ? previous : current;
}

/** What has gone wrong with the autoscaler's own work or its children's. Its ordinary waits are left out. */
export function autoscalerTrouble(autoscaler: PodAutoscaler): string | undefined {
  const troubled = autoscaler.status?.conditions?.filter(
    ({ type, status, reason = "", message }) =>
      status !== "True" &&
      message &&
      (type === "SKSReady" || [...CHILD_TROUBLE, "NewObservedGenFailure"].includes(reason)),
  );
  return troubled?.[0]?.message;
}
