import { mayWatch, type Permission } from "../../../shared/api/permissions.ts";
import { resourceName } from "../../../shared/api/schema.ts";
import { Service } from "../../../shared/api/serving.ts";
import { type Profile, runs, standalone } from "../../../shared/config/profile.ts";
import { type Key, keyText } from "../../../shared/events/keys.ts";
import { messageFor } from "../../../shared/events/message.ts";
import type { Delivery, Queue } from "../../../shared/events/queue.ts";
import { type Change, keysFor, TRIGGERS, type Trigger, watchedIn } from "../../../shared/events/triggers.ts";
import type { Log } from "../../../shared/util/log.ts";
import { Reflector } from "../../kubernetes/reflector.ts";
import type { Watchable } from "../../kubernetes/watchable.ts";
import { Pacer } from "./pacer.ts";
import { Traces } from "./traces.ts";
import { Versions } from "./versions.ts";

const RESEND_MS = 1000;

export const RELAY_PERMISSIONS: Permission[] = mayWatch(TRIGGERS);

export interface RelayOptions {
  cluster: string;
  /** Default standalone. */
  profile?: Profile;
  /** Default all. */
  triggers?: readonly Trigger[];
  source: Watchable;
  queue: Pick<Queue, "publish">;
  /** Default true: a key that is not urgent waits a moment, to be merged. */
  holdsKeys?: boolean;
  /** For functions that have no cache: messages say which versions the relay has seen. */
  tellsVersions?: boolean;
  /** Also hears of the changes that wake no function. */
  observe?(trigger: Trigger, change: Change, existing: boolean): void;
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
  holdsKeys = true,
  tellsVersions,
  observe,
  log,
  signal,
}: RelayOptions): Promise<{ stopped: Promise<unknown> }> {
  const later = (act: () => void, ms: number): unknown => setTimeout(() => signal.aborted || act(), ms).unref();
  const traces = new Traces();
  const versions = tellsVersions ? new Versions() : undefined;
  const pacer = new Pacer(holdsKeys ? later : (release) => release());

  // A pass between two of the first lists may count on a child whose deletion the later list cannot show. So these
  // are sent once every kind is listed.
  let afterLists: Map<string, Delivery> | undefined = new Map();

  async function relay(trigger: Trigger, change: Change, existing: boolean): Promise<void> {
    observe?.(trigger, change, existing);
    versions?.observe(trigger, change);
    if (trigger.kind === Service) traces.observeService(change, existing, Date.now());
    const send = async (keys: Key[], urgent: boolean): Promise<void> => {
      const [served, object] = [keys.filter(({ kind }) => runs(profile, kind)), change.after ?? change.before];
      if (!object || served.length === 0) return;
      const [cause, trace] = [causeOf(trigger, change, existing), traces.for(object, Date.now())];
      const order = { background: existing, since: urgent ? trace.since : undefined };
      const deliveries = served.map((key) => {
        const seen = existing || afterLists ? undefined : versions?.seenFor(key, Date.now());
        return { message: { ...messageFor(cluster, key, cause, trace.id), ...(seen && { seen }) }, ...order };
      });
      for (const delivery of deliveries) afterLists?.set(keyText(delivery.message), delivery);
      if (!afterLists || !existing) await queue.publish(deliveries);
    };
    // The watch has moved on by now, so it cannot replay the change if the queue fails.
    const sendHeld = (key: Key): void => {
      send([key], false).catch(() => later(() => sendHeld(key), RESEND_MS));
    };
    await send(existing ? pacer.found(trigger, change) : pacer.changed(trigger, change, sendHeld), !existing);
  }

  const reflectors = watchedIn(profile, triggers).map(
    (trigger) =>
      new Reflector(source, trigger, {
        log,
        signal,
        remembers: (object) => keysFor(trigger, { before: object, after: object }).length > 0,
        onChange: (change, existing) => relay(trigger, change, existing),
      }),
  );
  await Promise.all(reflectors.map(({ started }) => started));
  const found = [...afterLists.values()];
  afterLists = undefined;
  const sendFound = (): Promise<unknown> => queue.publish(found).catch(() => later(sendFound, RESEND_MS));
  await sendFound();
  return { stopped: Promise.all(reflectors.map(({ stopped }) => stopped)) };
}

function causeOf({ kind }: Trigger, { before, after }: Change, existing: boolean): string {
  const verb = existing ? "found" : !before ? "created" : !after ? "deleted" : "changed";
  return `${resourceName(kind)}/${(after ?? before)?.metadata.name} ${verb}`;
}
