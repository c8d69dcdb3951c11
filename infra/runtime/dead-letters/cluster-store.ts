import type { ClusterApi } from "../../../shared/ports/cluster.ts";
import { poll } from "../../platform/waiting.ts";
import type { Letter, LetterStore, Receipt } from "./letter.ts";
import { changeLetters, readLetters } from "./record.ts";

/** The dead letters of `knap run` and the agent. Only they can queue a message, so a replay is a request to them. */
export class ClusterLetters implements LetterStore {
  readonly #api: ClusterApi;
  readonly #patienceMs: number;

  constructor(api: ClusterApi, patienceMs = 10_000) {
    this.#api = api;
    this.#patienceMs = patienceMs;
  }

  read(): Promise<Letter[]> {
    return readLetters(this.#api);
  }

  async replay(letters: Letter[]): Promise<Receipt[]> {
    const ids = letters.map(({ id }) => id);
    const stillKept = (stored: Letter[]): string[] => ids.filter((id) => stored.some((letter) => letter.id === id));
    let asked: string[] = [];
    await changeLetters(this.#api, (stored) => {
      asked = stillKept(stored);
      return stored.map((letter) => (ids.includes(letter.id) ? { ...letter, replay: true } : letter));
    });
    let waiting = asked;
    await poll(this.#patienceMs, async () => {
      waiting = stillKept(await this.read());
      return waiting.length === 0;
    });
    return ids.map((id): Receipt => {
      if (!asked.includes(id)) return { id, outcome: "kept", reason: "it was replaced or removed meanwhile" };
      if (!waiting.includes(id)) return { id, outcome: "replayed" };
      return { id, outcome: "requested", reason: "it will be taken once `knap run` or the agent is running" };
    });
  }

  discard(letters: Letter[]): Promise<void> {
    return changeLetters(this.#api, (stored) => stored.filter(({ id }) => !letters.some((letter) => letter.id === id)));
  }

  async close(): Promise<void> {}
}
