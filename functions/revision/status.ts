import { type Conditions, failedAs, satisfied, type Verdict, waiting } from "../../shared/api/conditions.ts";
import type { PodAutoscaler } from "../../shared/api/internal.ts";
import { hasReason } from "../../shared/api/reasons.ts";
import { type Diagnosis, IMAGE_FAILURES } from "../../shared/serving/diagnosis.ts";
import { CHILD_FAILURES, type Observation } from "./phase.ts";
import type { PodProgress } from "./progress.ts";

const ABANDONED =
  "It was replaced before its pods became ready, so they were removed. It starts again if a Route names it.";

/** Sets ContainerHealthy and ResourcesAvailable, which make up Ready. */
export function reportHealth(conditions: Conditions, observed: Observation, autoscaler: PodAutoscaler): void {
  const { phase, progress, diagnosis } = observed;
  const { crash, blocker, delay } = diagnosis;
  const report = (outlook: Outlook): void => reportPods(conditions, observed, autoscaler, outlook);
  switch (phase) {
    case "Running":
      report("available");
      break;
    case "Starting":
    case "Failing":
      report(progress.overdue && progress.lacksPods ? "deadline exceeded" : "deploying");
      break;
    case "Retrying":
      // The last failure stands until the new pods are ready, or have a cause of their own.
      if (crash || blocker || (delay && !delay.usual))
        report(crash && progress.started ? "deploying" : "deadline exceeded");
      break;
    case "Failed":
      // The last failure stands. But a quota or a full cluster must not rule out a rollback to a Revision that has worked.
      if (progress.started) conditions.set("ResourcesAvailable", satisfied);
      break;
    case "Abandoned":
      for (const type of ["ContainerHealthy", "ResourcesAvailable"])
        conditions.set(type, waiting("Deploying", ABANDONED));
      break;
    default:
      phase satisfies never;
  }
}

/** What to say where the pods show neither a crash nor a blocker. */
type Outlook = "available" | "deploying" | "deadline exceeded";

function reportPods(
  conditions: Conditions,
  { progress, diagnosis }: Observation,
  autoscaler: PodAutoscaler,
  outlook: Outlook,
): void {
  const { crash, blocker, delay } = diagnosis;
  const [health, resources] = [conditions.get("ContainerHealthy"), conditions.get("ResourcesAvailable")];
  const late = outlook === "deadline exceeded";
  // A failure's message outlives the pods, so it must not quote trouble that may end sooner.
  const trouble = crash || late ? undefined : autoscalerTrouble(autoscaler);
  // A blocker is reported below, in steadier words than the kubelet's.
  const cause = blocker ? undefined : (trouble ?? delay?.message);
  const otherwise = outlook === "available" ? satisfied : waiting("Deploying", cause);

  if (crash) conditions.set("ContainerHealthy", fuller(health, failedAs(crash)));
  else conditions.set("ContainerHealthy", progress.ready > 0 ? satisfied : otherwise);

  if (blocker) conditions.set("ResourcesAvailable", steadyImageFailure(resources, failedAs(blocker)));
  else if (late) conditions.set("ResourcesAvailable", fuller(resources, missedDeadline(progress, diagnosis)));
  else conditions.set("ResourcesAvailable", otherwise);
}

function missedDeadline({ ready, wanted }: PodProgress, { crash, delay }: Diagnosis): Verdict {
  const message = `Only ${ready} of ${wanted} pods became ready within the progress deadline.`;
  const detail = (delay ?? crash)?.message;
  const reason = delay?.reason ?? "ProgressDeadlineExceeded";
  return failedAs({ reason, message: detail ? `${message} ${detail}` : message });
}

/** A new pod's Events are not read at once, and an old one's expire. What they added to the same message stays. */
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
    ({ type, status, reason, message }) =>
      status !== "True" &&
      message &&
      (type === "SKSReady" || hasReason({ reason }, ...CHILD_FAILURES, "NewObservedGenFailure")),
  );
  return troubled?.[0]?.message;
}
