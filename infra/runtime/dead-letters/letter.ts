import { keyText } from "../../../shared/events/keys.ts";
import { type Message, messageFor, message as messageSchema } from "../../../shared/events/message.ts";

/**
 * Ends the error of a message that came on another cluster's topic, which a replay would deliver after all.
 * The words are part of the stored format.
 */
export const SPEAKS_FOR_ANOTHER = "speaks for another";

/** A dead letter, as either back end keeps it. */
export interface Letter {
  id: string;
  time: string;
  payload: unknown;
  error: string;
}

export interface Receipt {
  id: string;
  outcome: "replayed" | "requested" | "discarded" | "kept";
  /** Why it is not done. */
  reason?: string;
}

export interface LetterStore {
  /** Oldest first. It removes nothing. */
  read(): Promise<Letter[]>;
  /** Queues each letter's message afresh, and then removes the letter. It takes only well-formed ones. */
  replay(letters: Letter[]): Promise<Receipt[]>;
  discard(letters: Letter[]): Promise<void>;
  /** Gives back whatever `read` had to hold. */
  close(): Promise<void>;
}

/** Undefined for a malformed letter. */
export function messageIn({ payload, error }: Pick<Letter, "payload" | "error">): Message | undefined {
  const message = messageSchema.safeParse(payload).data;
  if (!message || error.endsWith(SPEAKS_FOR_ANOTHER)) return undefined;
  return message.namespace || message.kind === "sweep" ? message : undefined;
}

export function afresh({ cluster, kind, namespace, name, trace }: Message): Message {
  return messageFor(cluster, { kind, namespace, name }, "replayed", trace);
}

export interface LetterFilter {
  ids?: string[];
  cluster?: string;
  kind?: string;
  namespace?: string;
  key?: string;
  malformed?: boolean;
}

export function matches(letter: Letter, { ids = [], cluster, kind, namespace, key, malformed }: LetterFilter): boolean {
  const message = messageIn(letter);
  const fits = (wanted: string | undefined, actual: string | undefined): boolean =>
    wanted === undefined || wanted === actual;
  return (
    (ids.length === 0 || ids.includes(letter.id)) &&
    !(malformed && message) &&
    fits(cluster, message?.cluster) &&
    fits(kind, message?.kind) &&
    fits(namespace, message?.namespace) &&
    fits(key, message && keyText(message))
  );
}
