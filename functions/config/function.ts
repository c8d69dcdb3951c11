import { ConfigMap, Deployment } from "../../shared/api/kubernetes.ts";
import { SYSTEM_NAMESPACE } from "../../shared/api/names.ts";
import {
  decodeSnapshot,
  encodeSnapshot,
  nextSnapshot,
  readConfigMaps,
  SNAPSHOT_NAME,
} from "../../shared/config/snapshot.ts";
import { type QueuedFunction, RECORD_EVENTS } from "../../shared/reconcile/function.ts";
import { CONTROLLER_RUNS, knativeControllerRuns } from "../../shared/serving/knative-controller.ts";
import { sameJson } from "../../shared/util/json.ts";

/** Stores the last good version of every `config-*` ConfigMap. The event of that write wakes whatever depends on them. */
export const config: QueuedFunction = {
  name: "config",
  permissions: [
    { kind: ConfigMap, verbs: ["get", "create", "update"], namespace: SYSTEM_NAMESPACE },
    { kind: Deployment, verbs: ["get"], namespace: SYSTEM_NAMESPACE },
    { ...RECORD_EVENTS, namespace: SYSTEM_NAMESPACE },
  ],

  async run(pass) {
    // Read before its sources, so that a slow pass cannot put old settings over newer ones.
    const stored = await pass.api.get(ConfigMap, SYSTEM_NAMESPACE, SNAPSHOT_NAME);
    const live = await readConfigMaps(pass.api);
    const previous = decodeSnapshot(stored);
    const next = {
      ...nextSnapshot(previous, live),
      standingDown: (await knativeControllerRuns(pass.api)) || undefined,
    };
    if (sameJson(previous, next)) return;

    const data = encodeSnapshot(next);
    const snapshot = await (stored
      ? pass.api.update(ConfigMap, { ...stored, data })
      : pass.api.create(ConfigMap, { metadata: { namespace: SYSTEM_NAMESPACE, name: SNAPSHOT_NAME }, data }));

    if (next.standingDown && !previous?.standingDown) {
      const message = `knap does nothing for as long as ${CONTROLLER_RUNS}.`;
      pass.log.warn({}, message);
      await pass.event(snapshot, { type: "Warning", reason: "StandingDown", message });
    }
    for (const [name, problem] of Object.entries(next.problems)) {
      if (problem === previous?.problems[name]) continue;
      const fallback = next.maps[name] ? "its last good version stays in use" : "the defaults are in use";
      const message = `${name} is ignored and ${fallback}: ${problem}`;
      pass.log.warn({}, message);
      const subject = live.find(({ metadata }) => metadata.name === name) ?? snapshot;
      await pass.event(subject, { type: "Warning", reason: "InvalidConfiguration", message });
    }
  },
};
