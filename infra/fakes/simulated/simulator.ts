import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Kind } from "../../../shared/api/schema.ts";
import { ApiError, messageOf } from "../../../shared/util/errors.ts";
import type { Log } from "../../../shared/util/log.ts";
import { Reflector } from "../../kubernetes/reflector.ts";
import type { Watchable } from "../../kubernetes/watchable.ts";

/** Stands in for a part of Kubernetes that is not running. */
export interface Simulator {
  watches: Kind[];
  /** Brings every object that it looks after up to date. */
  sync(): Promise<void>;
}

/** Runs each simulator after every change that it watches. Gives the function that stops them. */
export function runSimulators(source: Watchable, simulators: Simulator[], log: Log): () => Promise<void> {
  const stopping = new AbortController();
  const { signal } = stopping;
  setMaxListeners(0, signal);
  const loops = simulators.map(({ watches, sync }) => {
    let due = false;
    let loop: Promise<void> | undefined;
    const drain = async (): Promise<void> => {
      while (due && !signal.aborted) {
        due = false;
        await sync().catch(async (error: unknown) => {
          if (!signal.aborted && !(error instanceof ApiError && error.stale))
            log.warn({}, `simulation: ${messageOf(error)}`);
          due = true;
          await sleep(100);
        });
      }
      loop = undefined;
    };
    const onChange = (): void => {
      due = true;
      loop ??= drain();
    };
    const reflectors = watches.map((kind) => new Reflector(source, { kind }, { onChange, log, signal }));
    return () => Promise.all([loop, ...reflectors.map(({ stopped }) => stopped)]);
  });
  return async () => {
    stopping.abort();
    await Promise.all(loops.map((finished) => finished()));
  };
}
