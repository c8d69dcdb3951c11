import { LABEL } from "../../../shared/api/metadata.ts";
import type { Resource } from "../../../shared/api/schema.ts";
import { newTrace } from "../../../shared/events/trace.ts";

const QUIET_MS = 30_000;

export interface Trace {
  id: string;
  since: number;
}

/**
 * A chain of passes runs through the API server, which carries no trace id. So the changes to one Service's objects
 * share a trace until they have been quiet for a while.
 */
export class Traces {
  /** Least recently used first. */
  readonly #recent = new Map<string, Trace & { at: number }>();

  for({ metadata: { namespace, name, labels = {} } }: Resource, now: number): Trace {
    for (const [family, { at }] of this.#recent) {
      if (now - at < QUIET_MS) break;
      this.#recent.delete(family);
    }
    const family = `${namespace}/${labels[LABEL.service] ?? labels[LABEL.configuration] ?? labels[LABEL.route] ?? name}`;
    const { id, since } = this.#recent.get(family) ?? { id: newTrace(), since: now };
    this.#recent.delete(family);
    this.#recent.set(family, { id, since, at: now });
    return { id, since };
  }
}
