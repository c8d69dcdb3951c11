import type { Key } from "../../../shared/events/keys.ts";
import { type Change, TRIGGERS, type Trigger } from "../../../shared/events/triggers.ts";

const FOR_AN_AUDIENCE = new Set<string>(TRIGGERS.flatMap(({ audience }) => audience?.of ?? []));

/**
 * Knows the namespaces in which a sweep could find anyone. An object that it has yet to hear of is woken by that very
 * event, and then sees for itself whatever the sweep was about.
 */
export class Audiences {
  /** UIDs, by "scope namespace". */
  readonly #members = new Map<string, Set<string | undefined>>();

  observe({ audience }: Trigger, { before, after }: Change): void {
    const { namespace, uid } = (after ?? before)?.metadata ?? {};
    for (const scope of audience?.of ?? []) {
      const id = idOf(scope, namespace);
      const members = this.#members.get(id) ?? new Set();
      if (after && audience?.includes(after)) members.add(uid);
      else members.delete(uid);
      if (members.size > 0) this.#members.set(id, members);
      else this.#members.delete(id);
    }
  }

  concernsAnyone({ kind, namespace, name }: Key): boolean {
    return kind !== "sweep" || !FOR_AN_AUDIENCE.has(name) || this.#members.has(idOf(name, namespace));
  }
}

function idOf(scope: string, namespace = ""): string {
  return `${scope} ${namespace}`;
}
