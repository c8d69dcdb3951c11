import { resourceName } from "../../shared/api/schema.ts";
import type { Log } from "../../shared/log.ts";
import { type Profile, runs, standalone } from "../../shared/profile.ts";
import { messageFor } from "../../shared/queue/message.ts";
import type { Queue } from "../../shared/queue/queue.ts";
import { type Change, keysFor, TRIGGERS, type Trigger } from "../../shared/triggers.ts";
import { Follower } from "./follower.ts";
import { Traces } from "./traces.ts";
import type { Watchable } from "./watchable.ts";

export interface RelayOptions {
  cluster: string;
  /** Default standalone. */
  profile?: Profile;
  /** Default all. */
  triggers?: readonly Trigger[];
  source: Watchable;
  queue: Pick<Queue, "publish">;
  /** Also hears of the changes that wake no function. */
  observe?(trigger: Trigger, change: Change): void;
  log: Log;
  signal: AbortSignal;
}

/** Turns a cluster's changes into messages, by the trigger table. Resolves once it has listed every kind. */
export async function startRelay({
  cluster,
  profile = standalone,
  triggers = TRIGGERS,
  source,
  queue,
  observe,
  log,
  signal,
}: RelayOptions): Promise<{ stopped: Promise<unknown> }> {
  const traces = new Traces();
  const followers = triggers.map(
    (trigger) =>
      new Follower(source, trigger, {
        log,
        signal,
        remembers: (object) => keysFor(trigger, { before: object, after: object }).length > 0,
        async onChange(change, existing) {
          observe?.(trigger, change);
          const [keys, object] = [
            keysFor(trigger, change).filter(({ kind }) => runs(profile, kind)),
            change.after ?? change.before,
          ];
          if (!object || keys.length === 0) return;
          const [cause, trace] = [causeOf(trigger, change, existing), traces.for(object, Date.now())];
          await queue.publish(
            keys.map((key) => ({ message: messageFor(cluster, key, cause, trace), background: existing })),
          );
        },
      }),
  );
  await Promise.all(followers.map(({ started }) => started));
  return { stopped: Promise.all(followers.map(({ stopped }) => stopped)) };
}

function causeOf({ kind }: Trigger, { before, after }: Change, existing: boolean): string {
  const verb = existing ? "found" : !before ? "created" : !after ? "deleted" : "changed";
  return `${resourceName(kind)}/${(after ?? before)?.metadata.name} ${verb}`;
}
