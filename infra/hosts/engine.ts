import { setMaxListeners } from "node:events";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { QueuedFunctionName } from "../../shared/api/kinds.ts";
import { ConfigMap } from "../../shared/api/kubernetes.ts";
import type { Profile } from "../../shared/config/profile.ts";
import { sweepKey } from "../../shared/events/keys.ts";
import { messageFor } from "../../shared/events/message.ts";
import type { Trigger } from "../../shared/events/triggers.ts";
import type { ClusterApi } from "../../shared/ports/cluster.ts";
import type { ImageRegistry } from "../../shared/ports/registry.ts";
import { dispatch, type Host } from "../../shared/reconcile/dispatch.ts";
import type { QueuedFunction } from "../../shared/reconcile/function.ts";
import type { Meter } from "../../shared/serving/scaling/meter.ts";
import type { Log } from "../../shared/util/log.ts";
import type { Watchable } from "../kubernetes/watchable.ts";
import { LetterKeeper } from "../runtime/dead-letters/keeper.ts";
import { DEAD_LETTERS_NAME } from "../runtime/dead-letters/record.ts";
import { EmbeddedQueue } from "../runtime/queue/embedded.ts";
import { push } from "../runtime/queue/push.ts";
import { startRelay } from "../runtime/relay/relay.ts";

export interface EngineOptions {
  cluster: string;
  api: ClusterApi & Watchable;
  profile: Profile;
  registry?: ImageRegistry;
  meter?: Meter;
  /** At least those that the profile runs. */
  functions: Partial<Record<QueuedFunctionName, QueuedFunction>>;
  /** Default all. */
  triggers?: readonly Trigger[];
  /** As the relay's. */
  holdsKeys?: boolean;
  /** The URLs of functions that run elsewhere, by name. */
  remote?: Record<string, string>;
  /** Default 10 minutes. */
  sweepIntervalMs?: number;
  log: Log;
}

export interface Engine {
  queue: EmbeddedQueue;
  stop(): Promise<void>;
}

/** The relay, the queue, the sweep's schedule and the functions for one cluster, in this process. */
export async function startEngine({
  cluster,
  api,
  profile,
  registry,
  meter,
  functions,
  triggers,
  holdsKeys,
  remote = {},
  sweepIntervalMs = 600_000,
  log,
}: EngineOptions): Promise<Engine> {
  const queue: EmbeddedQueue = new EmbeddedQueue({
    log,
    onDeadLetter: (letter) => keeper.keep(letter),
    async deliver(message) {
      const [url, target] = [remote[message.kind], functions[message.kind]];
      if (url) return push(url, message, queue);
      if (!target) throw new Error(`there is no ${message.kind} function here`);
      return dispatch(host, target, message);
    },
  });
  const keeper = new LetterKeeper({ cluster, api, profile, queue, log });
  const host: Host = {
    clusters: new Map([[cluster, { api, profile, registry, meter, giveWay: nextTurn }]]),
    queue,
    log,
    now: Date.now,
    random: Math.random,
  };

  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  const relay = await startRelay({
    cluster,
    profile,
    triggers,
    holdsKeys,
    source: api,
    queue,
    log,
    signal: stopping.signal,
    observe({ kind }, { after }) {
      if (kind === ConfigMap && after?.metadata.name === DEAD_LETTERS_NAME && !stopping.signal.aborted) keeper.sync();
    },
  });
  const sweep = { message: messageFor(cluster, sweepKey("everything"), "schedule"), background: true };
  const schedule = setInterval(() => {
    void queue.publish([sweep]);
    keeper.sync();
  }, sweepIntervalMs);
  return {
    queue,
    async stop() {
      clearInterval(schedule);
      stopping.abort();
      await Promise.all([relay.stopped, queue.stop()]);
      await keeper.idle();
    },
  };
}
