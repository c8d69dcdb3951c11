import { randomBytes } from "node:crypto";
import { type Profile, runs } from "../../../shared/config/profile.ts";
import { keyText } from "../../../shared/events/keys.ts";
import type { DeadLetter, Queue } from "../../../shared/events/queue.ts";
import type { ClusterApi } from "../../../shared/ports/cluster.ts";
import { messageOf } from "../../../shared/util/errors.ts";
import type { Log } from "../../../shared/util/log.ts";
import { afresh, messageIn } from "./letter.ts";
import { changeLetters, LETTERS_KEPT, readLetters, type StoredLetter } from "./record.ts";

const LONGEST_TEXT = 1000;

export interface KeeperOptions {
  cluster: string;
  api: ClusterApi;
  profile: Profile;
  queue: Pick<Queue, "publish">;
  log: Log;
}

/** Copies an embedded queue's dead letters to the cluster, and queues those that are asked for. It never rejects. */
export class LetterKeeper {
  readonly #options: KeeperOptions;
  readonly #queueName: StoredLetter["queue"];
  #unwritten: StoredLetter[] = [];
  #latest: Promise<void> = Promise.resolve();
  #nextIsWaiting = false;

  constructor(options: KeeperOptions) {
    this.#options = options;
    this.#queueName = runs(options.profile, "service") ? "main" : "agent";
  }

  keep({ payload = null, error }: DeadLetter): void {
    const text = JSON.stringify(payload);
    const letter = {
      id: randomBytes(6).toString("hex"),
      time: new Date().toISOString(),
      payload: text.length > LONGEST_TEXT ? text.slice(0, LONGEST_TEXT) : payload,
      error: error.slice(0, LONGEST_TEXT),
      queue: this.#queueName,
    };
    this.#unwritten = [...this.#unwritten, letter].slice(-LETTERS_KEPT);
    this.sync();
  }

  /** Writes what is unwritten, and looks for requests. Calls that come while one waits for its turn are merged. */
  sync(): void {
    if (this.#nextIsWaiting) return;
    this.#nextIsWaiting = true;
    this.#latest = this.#latest.then(async () => {
      this.#nextIsWaiting = false;
      await this.#syncOnce().catch((error: unknown) =>
        this.#options.log.warn({}, `cannot keep dead letters in the cluster: ${messageOf(error)}`),
      );
    });
  }

  idle(): Promise<void> {
    return this.#latest;
  }

  async #syncOnce(): Promise<void> {
    const { cluster, api, queue } = this.#options;
    const requested = (await readLetters(api)).filter((letter) => letter.replay && this.#isMine(letter));
    const messages = requested.flatMap((letter) => messageIn(letter) ?? []);
    await queue.publish(messages.map((message) => ({ message: afresh({ ...message, cluster }) })));

    const added = this.#unwritten;
    if (requested.length + added.length === 0) return;
    const taken = new Set(requested.map(({ id }) => id));
    await changeLetters(api, (letters) => lastOfEachKey([...letters.filter(({ id }) => !taken.has(id)), ...added]));
    this.#unwritten = this.#unwritten.filter((letter) => !added.includes(letter));
  }

  /** Each function runs on one queue, but for the sweep, which both have. */
  #isMine(letter: StoredLetter): boolean {
    const kind = messageIn(letter)?.kind;
    if (kind === "sweep") return letter.queue === this.#queueName;
    return kind !== undefined && runs(this.#options.profile, kind);
  }
}

/** A key that fails after every sweep must not push out all the others. */
function lastOfEachKey(letters: StoredLetter[]): StoredLetter[] {
  const keys = letters.map((letter) => {
    const message = messageIn(letter);
    return message ? `${letter.queue} ${keyText(message)}` : letter.id;
  });
  return letters.filter((_letter, index) => !keys.includes(keys[index] ?? "", index + 1));
}
