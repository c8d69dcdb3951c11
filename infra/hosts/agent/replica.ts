import { once } from "node:events";
import { RECONCILERS } from "../../../shared/api/kinds.ts";
import { Endpoints, Pod } from "../../../shared/api/kubernetes.ts";
import { SYSTEM_NAMESPACE } from "../../../shared/api/names.ts";
import { may, mayWatch, type Permission } from "../../../shared/api/permissions.ts";
import { Revision } from "../../../shared/api/serving.ts";
import { insideAgent, type Profile, runs } from "../../../shared/config/profile.ts";
import { messageFor } from "../../../shared/events/message.ts";
import { triggersFor } from "../../../shared/events/triggers.ts";
import type { ClusterApi } from "../../../shared/ports/cluster.ts";
import type { Log } from "../../../shared/util/log.ts";
import { Activator, type ActivatorOptions } from "../../dataplane/activator/activator.ts";
import { PROBER_PERMISSIONS, Prober } from "../../dataplane/prober/prober.ts";
import { Election, LEASE_PERMISSION } from "../../kubernetes/lease.ts";
import type { Watchable } from "../../kubernetes/watchable.ts";
import { DEAD_LETTERS_PERMISSION } from "../../runtime/dead-letters/record.ts";
import { type Engine, type EngineOptions, startEngine } from "../engine.ts";

export interface ReplicaOptions {
  cluster: string;
  api: ClusterApi & Watchable;
  profile: Profile;
  functions: EngineOptions["functions"];
  activator?: ActivatorOptions;
  /** Tells this replica from the others, if it has no activator to do so. */
  identity: string;
  /** What else the leader does, until its term ends. */
  lead?(term: AbortSignal): Promise<unknown>;
  log: Log;
}

export interface Replica {
  election: Election;
  activator: Activator | undefined;
  /** Lets requests finish, for up to `withinMs`. The last replica serves on while it `expectsSuccessor`. */
  stop(withinMs: number, expectsSuccessor?: () => Promise<boolean>): Promise<void>;
}

export function replicaPermissions(profile: Profile, functions: EngineOptions["functions"]): Permission[] {
  if (profile.dataPlane === "knative") return [LEASE_PERMISSION];
  const hosted = RECONCILERS.filter(([name]) => runs(insideAgent(profile), name));
  return [
    LEASE_PERMISSION,
    DEAD_LETTERS_PERMISSION,
    ...PROBER_PERMISSIONS,
    ...mayWatch([...triggersFor(profile.inAgent), { kind: Revision }, { kind: Pod }]),
    may(Revision, "get"),
    { ...may(Endpoints, "get", "update"), namespace: SYSTEM_NAMESPACE },
    ...hosted.flatMap(([name]) => functions[name]?.permissions ?? []),
  ];
}

/** One replica of what serving depends on: an activator, and, while it leads, the functions that scale and address. */
export async function startReplica(options: ReplicaOptions): Promise<Replica> {
  const { api, log } = options;
  const resigning = new AbortController();
  let election: Election | undefined;
  const activator =
    options.activator && (await Activator.start(options.activator, { api, log, onMembers: () => election?.nudge() }));
  const running = new Election({
    api,
    log,
    identity: activator?.id ?? options.identity,
    hasLeft: (holder) => activator?.outlasts(holder) ?? false,
    // The last replica leads to the end: it has to point every Revision's address past itself.
    standsAside: () => activator?.relieved ?? false,
    lead: (term) =>
      Promise.all([
        options.lead?.(term),
        hostFunctions(options, activator, term),
        activator && new Prober({ api, log, signal: term }).stopped,
      ]),
  });
  election = running;
  const ended = running.run(resigning.signal);
  return {
    election,
    activator,
    async stop(withinMs, expectsSuccessor) {
      await activator?.drain(withinMs, expectsSuccessor);
      resigning.abort();
      await Promise.all([ended, activator?.stop()]);
    },
  };
}

async function hostFunctions(
  { cluster, api, profile, functions, log }: ReplicaOptions,
  activator: Activator | undefined,
  term: AbortSignal,
): Promise<void> {
  if (profile.dataPlane === "knative") return;
  const meter = activator?.meterFor(term, (key, cause) => {
    // A request may be waiting, so it goes before any deploy.
    void starting.then(({ queue }) => queue.publish([{ message: messageFor(cluster, key, cause), since: 0 }]));
  });
  const hosted = { profile: insideAgent(profile), triggers: triggersFor(profile.inAgent) };
  const starting: Promise<Engine> = startEngine({ ...hosted, cluster, api, functions, meter, log });
  const engine = await starting;
  activator?.readdressBusy();
  if (!term.aborted) await once(term, "abort");
  await engine.stop();
}
