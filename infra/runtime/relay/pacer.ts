import { type Key, keyText } from "../../../shared/events/keys.ts";
import { type Change, keysFor, type Trigger } from "../../../shared/events/triggers.ts";
import { slackFor } from "../../../shared/events/urgency.ts";
import { Audiences } from "./audiences.ts";

type Later = (act: () => void, ms: number) => void;

/**
 * Lets urgent keys through, and holds the others for a moment. Any pass that starts after a change sees it, so one
 * message for a key stands for all that were held. What is held when the relay stops, its next start finds again.
 */
export class Pacer {
  /** A token for each key, which tells its present hold from an earlier one. */
  readonly #held = new Map<string, object>();
  readonly #audiences = new Audiences();
  readonly #later: Later;

  constructor(later: Later) {
    this.#later = later;
  }

  /** The keys for an object that was there before the relay. Nothing is gained by holding them. */
  found(trigger: Trigger, change: Change): Key[] {
    this.#audiences.observe(trigger, change);
    return keysFor(trigger, change);
  }

  /** Gives the keys to send now. Each of the others goes to `send` when its hold ends, unless it has been sent since. */
  changed(trigger: Trigger, change: Change, send: (key: Key) => void): Key[] {
    const keys = this.found(trigger, change).filter((key) => this.#audiences.concernsAnyone(key));
    const urgent: Key[] = [];
    for (const key of keys) {
      const slackMs = slackFor(trigger, change, key);
      if (slackMs > 0) {
        this.#hold(key, slackMs, send);
        continue;
      }
      this.#held.delete(keyText(key));
      urgent.push(key);
    }
    return urgent;
  }

  #hold(key: Key, ms: number, send: (key: Key) => void): void {
    const id = keyText(key);
    const token = this.#held.get(id) ?? {};
    this.#held.set(id, token);
    this.#later(() => {
      if (this.#held.get(id) !== token) return;
      this.#held.delete(id);
      send(key);
    }, ms);
  }
}
