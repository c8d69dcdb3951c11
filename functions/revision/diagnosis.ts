// A volume that cannot be mounted, a sandbox that cannot be made and a probe's answer show only in a pod's Events.

import { conditionOf } from "../../shared/api/conditions.ts";
import { type Deployment, Event, Pod } from "../../shared/api/kubernetes.ts";
import { createdAt } from "../../shared/api/metadata.ts";
import type { Revision } from "../../shared/api/serving.ts";
import type { Pass } from "../../shared/reconcile/pass.ts";
import { type Diagnosis, diagnosePods, newestFirst, unreadyPods } from "../../shared/serving/diagnosis.ts";
import { messageOf } from "../../shared/util/errors.ts";
import { nextDoubling } from "./back-off.ts";
import { podSelector } from "./children.ts";

/** Most pods are ready sooner than this, and their Events are never read. */
export const FIRST_LOOK_MS = 5000;

export async function diagnose(pass: Pass, revision: Revision, deployment: Deployment): Promise<Diagnosis> {
  const pods = await pass.api.list(Pod, revision.metadata.namespace, podSelector(revision), { unreadable() {} });
  const warnings = await warningsAbout(pass, unreadyPods(pods));
  const { alwaysSchedulable } = (await pass.settings()).deployment;
  return diagnosePods({ deployment, pods, warnings, now: pass.now(), alwaysSchedulable });
}

/** The warnings about the oldest of the pods that are stuck, newest first. Nothing watches Events, so this sets a timer. */
async function warningsAbout(pass: Pass, unready: Pod[]): Promise<Event[]> {
  const placed = unready.filter((pod) => conditionOf(pod, "PodScheduled")?.status !== "False");
  const [pod] = placed.sort((a, b) => createdAt(a) - createdAt(b));
  if (!pod) return [];
  pass.wakeAt(nextDoubling(createdAt(pod), pass.now(), FIRST_LOOK_MS));
  if (pass.now() < createdAt(pod) + FIRST_LOOK_MS) return [];

  const { namespace, uid = "" } = pod.metadata;
  const options = { fields: { "involvedObject.uid": uid, type: "Warning" }, unreadable() {} };
  const events = await pass.api.list(Event, namespace, {}, options).catch((error: unknown) => {
    // They only add detail, which is no reason to withhold what the pods themselves say.
    pass.log.warn({}, `could not read the Events of Pod "${pod.metadata.name}": ${messageOf(error)}`);
    return [];
  });
  return newestFirst(events);
}
