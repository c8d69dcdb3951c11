import { z } from "zod";
import type { KnativeResource } from "../api/schema.ts";
import { parseJson } from "../util/text/json.ts";

/** In an object's status, where it outlives a child that is deleted or stripped of its stamp. */
export const LEDGER = "knap.dev/writes";

/** Something else keeps undoing one write. */
const contest = z.object({
  /** How often the write has been repeated, and when last. */
  count: z.number(),
  at: z.number(),
  wish: z.string(),
  /** What was undone. With none, the object was deleted. */
  fields: z.array(z.string()).default([]),
  /** The object does its job as it is. */
  harmless: z.boolean().optional(),
});
export type Contest = z.infer<typeof contest>;

/** What an object's function has written. Both maps are by subject: `Kind/name`, or `status`. */
const ledger = z.object({
  /** A hash of what was last wanted. */
  wishes: z.record(z.string(), z.string()),
  contests: z.record(z.string(), contest).optional(),
});
export type Ledger = z.infer<typeof ledger>;

export function ledgerOf(object: KnativeResource | undefined): Ledger | undefined {
  const text = object?.status?.annotations?.[LEDGER];
  return text === undefined ? undefined : ledger.safeParse(parseJson(text)).data;
}
