import { z } from "zod";
import type { KnativeResource } from "../api/schema.ts";
import { canonicalJson, parseJson, unlessEmpty } from "../util/json.ts";

/** In an object's status, where it outlives a child that is deleted or loses its last-applied annotation. */
export const WRITE_HISTORY = "knap.dev/writes";

/** Something else keeps undoing one write. */
export interface WriteConflict {
  /** How often the write has been repeated, and when last. */
  count: number;
  at: number;
  desiredHash: string;
  /** What was undone. With none, the object was deleted. */
  fields: string[];
  /** The object does its job as it is. */
  harmless?: boolean;
}

/** What an object's function has written. Both maps are by subject: `Kind/name`, or `status`. */
export interface WriteHistory {
  desiredHashes: Record<string, string>;
  conflicts: Record<string, WriteConflict>;
}

/** As it is stored, where a desired hash is called a wish, and a conflict a contest. */
const stored = z.object({
  wishes: z.record(z.string(), z.string()),
  contests: z
    .record(
      z.string(),
      z
        .object({
          count: z.number(),
          at: z.number(),
          wish: z.string(),
          fields: z.array(z.string()).default([]),
          harmless: z.boolean().optional(),
        })
        .transform(({ wish, ...rest }): WriteConflict => ({ ...rest, desiredHash: wish })),
    )
    .default({}),
});

export function writeHistoryOf(object: KnativeResource | undefined): WriteHistory | undefined {
  const history = stored.safeParse(parseJson(object?.status?.annotations?.[WRITE_HISTORY] ?? "")).data;
  return history && { desiredHashes: history.wishes, conflicts: history.contests };
}

export function formatWriteHistory({ desiredHashes, conflicts }: WriteHistory): string {
  const contests = Object.entries(conflicts).map(([subject, { desiredHash, ...rest }]) => [
    subject,
    { ...rest, wish: desiredHash },
  ]);
  return canonicalJson({ wishes: desiredHashes, contests: unlessEmpty(Object.fromEntries(contests)) });
}
