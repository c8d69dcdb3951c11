import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { hostname } from "node:os";
import { Ingress } from "../../../shared/api/internal.ts";
import { isActivator } from "../../../shared/api/kinds.ts";
import { Endpoints, Pod } from "../../../shared/api/kubernetes.ts";
import { SYSTEM_NAMESPACE } from "../../../shared/api/names.ts";
import { may, mayWatch, type Permission } from "../../../shared/api/permissions.ts";
import { Revision, Service } from "../../../shared/api/serving.ts";
import { insideAgent, type Profile } from "../../../shared/config/profile.ts";
import { sweepKey } from "../../../shared/events/keys.ts";
import { messageFor } from "../../../shared/events/message.ts";
import { type Trigger, triggersFor } from "../../../shared/events/triggers.ts";
import { Activator, type ActivatorOptions } from "../../dataplane/activator/activator.ts";
import { MAY_REVIEW_TOKENS } from "../../dataplane/activator/pod-token.ts";
import { JUDGE_PERMISSIONS } from "../../dataplane/canaries/judge.ts";
import { PROBER_PERMISSIONS, Prober } from "../../dataplane/prober/prober.ts";
import { AGENT_LEASE, Election, mayHoldLease } from "../../kubernetes/lease.ts";
import { DEAD_LETTERS_PERMISSION } from "../../runtime/dead-letters/record.ts";
import { TELEMETRY_PERMISSION } from "../../telemetry/telemetry.ts";
import { type Embedded, embeddedQueue } from "../embedded-queue.ts";
import {
  type Functions,
  type Host,
  onlyCluster,
  type Part,
  type Running,
  type RunningHost,
  startHost,
} from "../host.ts";

export interface ReplicaOptions {
  /** Absent where the activator is Knative's. */
  activator?: ActivatorOptions;
  /** What else the leader does, until its term ends. */
  lead?(term: AbortSignal, activator: Activator | undefined): Promise<unknown>;
  /** How long requests may take to finish when it stops. Default 0. */
  drainMs?: number;
  /** The last replica serves on while this holds. */
  expectsSuccessor?(): Promise<boolean>;
}

export interface Replica {
  election: Election;
  activator: Activator | undefined;
  stop(atOnce?: boolean): Promise<void>;
}

/** Wakes nothing here. It lets the passes of a deploy join that deploy's trace. */
const DEPLOYS: Trigger = { kind: Service, always: [], spec: [], create: [], delete: [], lateFor: [] };

export function replicaPermissions(profile: Profile, functions: Functions): Permission[] {
  if (profile.dataPlane === "knative") return [...mayHoldLease(AGENT_LEASE), TELEMETRY_PERMISSION];
  return [
    ...mayHoldLease(AGENT_LEASE),
    DEAD_LETTERS_PERMISSION,
    ...PROBER_PERMISSIONS,
    ...JUDGE_PERMISSIONS,
    MAY_REVIEW_TOKENS,
    ...mayWatch([
      ...triggersFor(profile.inAgent),
      { kind: Service },
      { kind: Revision },
      { kind: Pod },
      { kind: Ingress },
    ]),
    may(Revision, "get"),
    { ...may(Endpoints, "get", "update"), namespace: SYSTEM_NAMESPACE },
    ...profile.inAgent.flatMap((name) => functions[name]?.permissions ?? []),
  ];
}

/** One replica of what serving depends on: an activator, and, while it leads, the functions that scale and address. */
export function replica(options: ReplicaOptions): Part<Replica> {
  return async (host) => {
    const [[, { api }], { log, telemetry }] = [onlyCluster(host), host];
    let election: Election | undefined;
    const activator =
      options.activator &&
      (await Activator.start(options.activator, { api, log, telemetry, onMembers: () => election?.nudge() }));
    election = new Election({
      api,
      log,
      lease: AGENT_LEASE,
      identity: activator?.id ?? `${hostname()}-${randomBytes(4).toString("hex")}`,
      hasLeft: (holder) => activator?.outlasts(holder) ?? false,
      // The last replica leads to the end: it has to point every Revision's address past itself.
      standsAside: () => activator?.relieved ?? false,
      async lead(term) {
        const functions = await startFunctions(host, activator, term);
        if (term.aborted) return functions?.stop();
        await Promise.all([
          options.lead?.(term, activator),
          activator && new Prober({ api, log, signal: term }).stopped,
          once(term, "abort").then(() => functions?.stop()),
        ]);
      },
    });
    const resigning = new AbortController();
    const ended = election.run(resigning.signal);
    return {
      election,
      activator,
      async stop(atOnce) {
        await activator?.drain(atOnce ? 0 : (options.drainMs ?? 0), options.expectsSuccessor);
        resigning.abort();
        await Promise.all([ended, activator?.stop()]);
      },
    };
  };
}

/** Resolves once the addresses in use have had their head start on whatever lists the cluster. */
async function startFunctions(
  host: Host,
  activator: Activator | undefined,
  term: AbortSignal,
): Promise<{ stop(): Promise<void> } | undefined> {
  const [name, { api, profile }] = onlyCluster(host);
  if (profile.dataPlane === "knative") return undefined;
  const meter = activator?.meterFor(term, (key, cause) => {
    // A request may be waiting, so it goes before any deploy.
    void starting.then(({ queue }) => queue?.messages.publish([{ message: messageFor(name, key, cause), since: 0 }]));
  });
  const starting: Promise<RunningHost<Embedded, Running>> = startHost({
    ...host,
    clusters: new Map([[name, { api, profile: insideAgent(profile), meter }]]),
    queue: embeddedQueue({
      triggers: [...triggersFor(profile.inAgent), DEPLOYS],
      // The last leader may have died, and gateways are still sending it requests.
      first: activator?.busyAddresses ?? [],
      // The activator's own watch may have heard of a change before the cache did.
      observe({ kind }, { after }, existing) {
        if (kind === Endpoints && !existing && after && isActivator(after)) activator?.readdressBusy();
      },
    }),
  });
  const { stop, queue } = await starting;
  await queue?.headStart;
  // The last leader may be all that some idle Revisions list, and the relay's first lists take a while.
  await queue?.messages.publish([{ message: messageFor(name, sweepKey("activator-changed"), "start") }]);
  return { stop };
}
