// How a message travels over HTTP to a function that runs in a process of its own.

import { z } from "zod";
import type { Message } from "../../../shared/events/message.ts";
import { type DeadLetter, type Delivery, deadLetter, delivery, type Queue } from "../../../shared/events/queue.ts";
import { parseJson } from "../../../shared/util/json.ts";
import { isTooDeep, LIMITS, sizeText, TOO_DEEP } from "../../../shared/util/limits.ts";
import type { Log } from "../../../shared/util/log.ts";
import { postJson } from "../../platform/http/client.ts";

const envelope = z.object({ message: z.object({ data: z.string() }) });
const reply = z.object({ deliveries: z.array(delivery), deadLetters: z.array(deadLetter) });

/** The message in a body that is either a Pub/Sub push or the message itself. */
export function unwrap(body: unknown): unknown {
  const data = envelope.safeParse(body).data?.message.data;
  if (data === undefined) return body;
  const text = Buffer.from(data, "base64").toString();
  return parseJson(text) ?? text;
}

/** Hands on the message in a body. One that is past a limit is set aside without its content, which may not fit. */
export async function receive(
  body: unknown,
  { queue, log }: { queue: Queue; log: Log },
  take: (payload: unknown) => Promise<void>,
): Promise<void> {
  const payload = unwrap(body);
  const excess = excessOf(payload);
  if (!excess) return take(payload);
  const error = `the message ${excess}`;
  log.error({}, `set aside: ${error}`);
  return queue.setAside({ payload: null, error });
}

function excessOf(payload: unknown): string | undefined {
  if (isTooDeep(payload)) return TOO_DEEP;
  const size = Buffer.byteLength(JSON.stringify(payload) ?? "");
  return size > LIMITS.messageBytes ? `is larger than ${sizeText(LIMITS.messageBytes)}` : undefined;
}

/** Collects what a pass queues, to send it back to the queue that pushed the message. */
export class Reply implements Queue {
  readonly deliveries: Delivery[] = [];
  readonly deadLetters: DeadLetter[] = [];

  async publish(deliveries: Delivery[]): Promise<void> {
    for (const queued of deliveries) this.deliveries.push(queued);
  }

  async setAside(letter: DeadLetter): Promise<void> {
    this.deadLetters.push(letter);
  }
}

/** Pushes a message to a function, and queues what it replies. */
export async function push(url: string, message: Message, queue: Queue): Promise<void> {
  const data = Buffer.from(JSON.stringify(message)).toString("base64");
  const answer = reply.safeParse(await postJson(url, { message: { data } })).data;
  if (!answer) throw new Error(`${url} did not answer as a knap function does`);
  await queue.publish(answer.deliveries);
  for (const letter of answer.deadLetters) await queue.setAside(letter);
}
