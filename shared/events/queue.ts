import { z } from "zod";
import { message } from "./message.ts";

export const delivery = z.object({
  message,
  delayMs: z.number().min(0).optional(),
  /** Sweeps and fan-out wait behind live work. */
  background: z.boolean().optional(),
  /** When the work that it carries on began. A queue that can, finishes old work before it starts on new. */
  since: z.number().optional(),
});
export type Delivery = z.infer<typeof delivery>;

export const deadLetter = z.object({
  /** The message as it arrived, which may be malformed. */
  payload: z.unknown(),
  error: z.string(),
});
export type DeadLetter = z.infer<typeof deadLetter>;

/** Delivers each message at least once, perhaps late and out of order. */
export interface Queue {
  publish(deliveries: Delivery[]): Promise<void>;
  /** Keeps a message that will not be tried again. */
  setAside(letter: DeadLetter): Promise<void>;
}
