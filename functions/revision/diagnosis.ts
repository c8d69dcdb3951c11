import type { Deployment, Pod } from "../../shared/api/kubernetes.ts";
import type { Pass } from "../../shared/reconcile/pass.ts";
import { type Diagnosis, diagnosePods, unreadyPods } from "../../shared/serving/diagnosis.ts";
import { warningsAbout } from "./pod-events.ts";

export async function diagnose(pass: Pass, deployment: Deployment, pods: Pod[]): Promise<Diagnosis> {
  const warnings = await warningsAbout(pass, unreadyPods(pods));
  const { alwaysSchedulable } = (await pass.settings()).deployment;
  return diagnosePods({ deployment, pods, warnings, now: pass.now(), alwaysSchedulable });
}
