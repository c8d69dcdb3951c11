import { setMaxListeners } from "node:events";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { QUEUED_FUNCTION_NAMES } from "../../shared/api/kinds.ts";
import { ConfigMap } from "../../shared/api/kubernetes.ts";
import { runs } from "../../shared/config/profile.ts";
import { CONFIG_KEY, type Key, sweepKey } from "../../shared/events/keys.ts";
import { messageFor } from "../../shared/events/message.ts";
import { TRIGGERS, watchedIn } from "../../shared/events/triggers.ts";
import { cachedScopes } from "../runtime/cache/scopes.ts";
import { WatchCache } from "../runtime/cache/watch-cache.ts";
import { LetterKeeper } from "../runtime/dead-letters/keeper.ts";
import { DEAD_LETTERS_NAME } from "../runtime/dead-letters/record.ts";
import { EmbeddedQueue } from "../runtime/queue/embedded.ts";
import { push } from "../runtime/queue/push.ts";
import { type RelayOptions, startRelay } from "../runtime/relay/relay.ts";
import { queueMetrics } from "../telemetry/queue-metrics.ts";
import { deliver, onlyCluster, type Part } from "./host.ts";

const HEAD_START_MS = 1000;

export interface EmbeddedOptions extends Pick<RelayOptions, "triggers" | "holdsKeys" | "observe"> {
  /** The URLs of functions that run elsewhere, by name. */
  remote?: Record<string, string>;
  /**
   * Their passes get a head start on the relay, whose lists would slow them. With this, even empty, the queue is
   * ready while the relay is still listing, which in a large cluster takes seconds.
   */
  first?: Key[];
  /** Default 10 minutes. */
  sweepIntervalMs?: number;
}

export interface Embedded {
  messages: EmbeddedQueue;
  /** Resolves when that of `first` is over. */
  headStart: Promise<void>;
  stop(): Promise<void>;
}

/** A queue in this process, fed by the sweep's schedule and by the cluster's watches, which also answer its passes' reads. */
export function embeddedQueue(options: EmbeddedOptions = {}): Part<Embedded> {
  const { triggers = TRIGGERS, holdsKeys, first, remote = {}, sweepIntervalMs = 600_000 } = options;
  return async (host) => {
    const { functions, log, telemetry } = host;
    const [cluster, served] = onlyCluster(host);
    const { api, profile } = served;
    const kinds = QUEUED_FUNCTION_NAMES.filter((kind) => runs(profile, kind));
    const hosted = kinds.flatMap((kind) => functions[kind] ?? []);
    // The functions count on seeing each other's writes, which a cache hears of late if some of them run elsewhere.
    const cache = new WatchCache(
      Object.keys(remote).length > 0 ? [] : cachedScopes(watchedIn(profile, triggers), hosted),
    );
    const resident = { ...served, api: cache.fresh(api), cached: cache.cached(api), giveWay: nextTurn };
    const clusters = new Map([[cluster, resident]]);
    const queue: EmbeddedQueue = new EmbeddedQueue({
      log,
      metrics: telemetry && queueMetrics(telemetry.metrics.meter, kinds),
      onDeadLetter: (letter) => keeper.keep(letter),
      async deliver(message) {
        const [url, target] = [remote[message.kind], functions[message.kind]];
        if (url) return push(url, message, queue);
        if (!target) throw new Error(`there is no ${message.kind} function here`);
        // A pass that finds everything in the cache waits for nothing, and a run of them would hold up requests.
        await nextTurn();
        return deliver({ clusters, log }, target, message, queue, (pass) => telemetry?.tracing?.recordPass(pass));
      },
    });
    const keeper = new LetterKeeper({ cluster, api, profile, queue, log });

    // Settings may have changed since the last run, and a pass on the old ones could restart pods for nothing.
    if (functions.config && runs(profile, "config")) {
      await queue.publish([{ message: messageFor(cluster, CONFIG_KEY, "start") }]);
      await queue.idle();
    }

    const stopping = new AbortController();
    const { signal } = stopping;
    setMaxListeners(0, signal);
    const observe: RelayOptions["observe"] = (trigger, change, existing) => {
      options.observe?.(trigger, change, existing);
      const name = change.after?.metadata.name;
      if (trigger.kind === ConfigMap && name === DEAD_LETTERS_NAME && !signal.aborted) keeper.sync();
    };
    const source = cache.filledFrom(api);
    await queue.publish((first ?? []).map((key) => ({ message: messageFor(cluster, key, "start") })));
    const headStart = Promise.race([queue.idle(), sleep(HEAD_START_MS, undefined, { ref: false })]);
    const relay = headStart.then(() =>
      signal.aborted
        ? undefined
        : startRelay({ cluster, profile, triggers, holdsKeys, source, queue, log, signal, observe }),
    );
    if (!first) await relay;
    const sweep = { message: messageFor(cluster, sweepKey("everything"), "schedule"), background: true };
    const schedule = setInterval(() => {
      void queue.publish([sweep]);
      keeper.sync();
    }, sweepIntervalMs);
    return {
      messages: queue,
      headStart,
      async stop() {
        clearInterval(schedule);
        stopping.abort();
        await Promise.all([relay.then((started) => started?.stopped), queue.stop()]);
        await keeper.idle();
      },
    };
  };
}
