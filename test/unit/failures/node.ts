// Ways for a world's pods to go wrong, as a real kubelet and a real ReplicaSet report them.
import { simulatedDeployments } from "../../../infra/fakes/simulated/controllers.ts";
import { timestamp } from "../../../shared/api/metadata.ts";
import { sameJson } from "../../../shared/util/json.ts";
import { KINDS, NAMESPACE } from "../../support/objects.ts";

import { startWorld } from "./world.ts";

export const APP = "Service app";
export const deadline = (seconds) => ({ "serving.knative.dev/progress-deadline": `${seconds}s` });
export const scaled = (name, value) => ({ [`autoscaling.knative.dev/${name}`]: String(value) });

const container = (state, more?) => [{ name: "user-container", ready: false, state, ...more }];
export const waitingFor = (reason, message?) => ({ containerStatuses: container({ waiting: { reason, message } }) });
export const UNREADY = { containerStatuses: container({ running: {} }) };
export const exited = (terminated) => ({
  containerStatuses: container({ waiting: { reason: "CrashLoopBackOff" } }, { lastState: { terminated } }),
});
export const CRASHING = exited({ exitCode: 1, message: "no database" });

/**
 * Gives each new pod the status that `trouble` has for it, and the Warning Event in its `warning`.
 * A pod for which it has none starts as usual. A pod is asked about again whenever a pod or a ConfigMap changes.
 */
export function troublePods(world, trouble) {
  const { cluster } = world;
  const healthy = world.simulators.kubelet;
  const troubled = new Set();
  world.simulators.kubelet = {
    watches: [KINDS.Pod, KINDS.ConfigMap],
    async sync() {
      for (const pod of await cluster.list(KINDS.Pod, NAMESPACE)) {
        const { uid, name } = pod.metadata;
        const found = (!pod.status || troubled.has(uid)) && (await trouble(pod));
        if (!found) {
          if (troubled.delete(uid)) await cluster.updateStatus(KINDS.Pod, { ...pod, status: undefined });
          continue;
        }
        const { warning, ...fields } = found;
        const status = { podIP: "198.18.9.9", conditions: [{ type: "Ready", status: "False" }], ...fields };
        if (!sameJson(pod.status, status)) await cluster.updateStatus(KINDS.Pod, { ...pod, status });
        if (warning && !troubled.has(uid)) {
          await cluster.create(KINDS.Event, {
            metadata: { namespace: NAMESPACE, generateName: `${name}.` },
            ...{ involvedObject: { kind: "Pod", name, uid }, type: "Warning", lastTimestamp: timestamp(world.now) },
            ...warning,
          });
        }
        troubled.add(uid);
      }
      await healthy.sync();
    },
  };
}

export const ofRevision = (number, status) => (pod) => pod.metadata.name.startsWith(`app-0000${number}`) && status;

/** The Deployment of this Revision gets no pod, and says why. */
export function refusePods(world, revision, message) {
  const { cluster } = world;
  const name = `${revision}-deployment`;
  const others = Object.create(null);
  for (const verb of ["get", "create", "update", "updateStatus", "delete"]) others[verb] = cluster[verb].bind(cluster);
  others.list = async (...args) => (await cluster.list(...args)).filter(({ metadata }) => metadata.name !== name);
  const usual = simulatedDeployments(others);
  world.simulators.deployments = {
    watches: usual.watches,
    async sync() {
      await usual.sync();
      const deployment = await world.get(`Deployment ${name}`);
      const conditions = [{ type: "ReplicaFailure", status: "True", reason: "FailedCreate", message }];
      if (deployment) await cluster.updateStatus(KINDS.Deployment, { ...deployment, status: { conditions } });
    },
  };
}

/** A world with an activator, whose load a test sets in pods for each Revision. Every retiring pod counts as drained. */
export async function startMeteredWorld(settings?) {
  const wanted = new Map();
  const meter = {
    read({ metadata }) {
      const retiring = world.cluster.history
        .filter(({ kind, object }) => kind === KINDS.Pod && object.metadata.annotations?.["knap.dev/retiring"])
        .map(({ object }) => object.metadata.uid);
      return { wanted: wanted.get(metadata.name) ?? 0, retiring: [], drained: retiring };
    },
    async set(revision, pods) {
      wanted.set(revision, pods);
      await meter.nudge(revision);
    },
    /** Twice, since the real meter wakes the autoscaler again once a pod has drained. */
    async nudge(revision) {
      for (let round = 0; round < 2; round++) {
        world.wake(`pod-autoscaler ${revision}`);
        await world.settle();
      }
    },
  };
  const world = await startWorld({ meter, settings });
  return { world, meter };
}

/** Lets an idle Revision's grace period pass and its last pod drain. */
export async function goIdle(world, meter, revision) {
  await meter.set(revision, 0);
  await world.advance(31);
  await meter.nudge(revision);
}
