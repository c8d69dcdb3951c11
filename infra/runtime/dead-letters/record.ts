// The ConfigMap in which embedded queues keep their dead letters.
import { z } from "zod";
import { ConfigMap } from "../../../shared/api/kubernetes.ts";
import { SYSTEM_NAMESPACE } from "../../../shared/api/names.ts";
import type { Permission } from "../../../shared/api/permissions.ts";
import type { ClusterApi } from "../../../shared/ports/cluster.ts";
import { ApiError, UserError } from "../../../shared/util/errors.ts";
import { parseJson, sameJson } from "../../../shared/util/json.ts";

export const DEAD_LETTERS_NAME = "knap-dead-letters";
export const DEAD_LETTERS_METADATA = { namespace: SYSTEM_NAMESPACE, name: DEAD_LETTERS_NAME };
/** By name, since the agent must not be able to change the settings or its own code. */
export const DEAD_LETTERS_PERMISSION: Permission = {
  kind: ConfigMap,
  verbs: ["get", "update"],
  ...DEAD_LETTERS_METADATA,
};

export const LETTERS_KEPT = 200;
const BYTES_KEPT = 512 * 1024;
const KEPT_FOR_MS = 7 * 86_400_000;
const KEY = "letters.json";
const WRITE_ATTEMPTS = 5;

const storedLetter = z.object({
  id: z.string(),
  time: z.string(),
  payload: z.unknown(),
  error: z.string(),
  /** Which of a cluster's two queues gave up. */
  queue: z.enum(["main", "agent"]),
  /** Asks the running queue to take it back. */
  replay: z.boolean().optional(),
});
export type StoredLetter = z.infer<typeof storedLetter>;

const record = z.object({ version: z.literal(1), letters: z.array(storedLetter) });

export async function readLetters(api: ClusterApi): Promise<StoredLetter[]> {
  return decode(await api.get(ConfigMap, SYSTEM_NAMESPACE, DEAD_LETTERS_NAME));
}

/** Two queues and the command line all write here, so `change` may run more than once. */
export async function changeLetters(
  api: ClusterApi,
  change: (letters: StoredLetter[]) => StoredLetter[],
): Promise<void> {
  for (let attempt = 1; ; attempt++) {
    const live = await api.get(ConfigMap, SYSTEM_NAMESPACE, DEAD_LETTERS_NAME);
    const before = decode(live);
    const letters = newestThatFit(change(before));
    if (sameJson(before, letters)) return;
    const data = { [KEY]: JSON.stringify({ version: 1, letters }) };
    try {
      await (live
        ? api.update(ConfigMap, { ...live, data })
        : api.create(ConfigMap, { metadata: DEAD_LETTERS_METADATA, data }));
      return;
    } catch (error) {
      if (!(error instanceof ApiError && error.stale) || attempt === WRITE_ATTEMPTS) throw error;
    }
  }
}

function decode(live: ConfigMap | undefined): StoredLetter[] {
  const text = live?.data?.[KEY];
  if (text === undefined) return [];
  const letters = record.safeParse(parseJson(text)).data?.letters;
  if (letters) return letters.filter(({ time }) => Date.now() - Date.parse(time) < KEPT_FOR_MS);
  throw new UserError(
    `The ConfigMap ${SYSTEM_NAMESPACE}/${DEAD_LETTERS_NAME} is damaged, or from a later knap. Upgrade, or remove its entry ${KEY}.`,
  );
}

function newestThatFit(letters: StoredLetter[]): StoredLetter[] {
  let bytes = 0;
  const lastTooMany = letters.findLastIndex((letter) => {
    bytes += Buffer.byteLength(JSON.stringify(letter));
    return bytes > BYTES_KEPT;
  });
  return letters.slice(lastTooMany + 1).slice(-LETTERS_KEPT);
}
