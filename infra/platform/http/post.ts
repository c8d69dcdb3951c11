import { messageOf } from "../../../shared/util/errors.ts";
import { parseJson } from "../../../shared/util/text/json.ts";

const DEADLINE_MS = 60_000;

export async function postJson(url: string, body: unknown): Promise<unknown> {
  const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(url, { ...request, signal: AbortSignal.timeout(DEADLINE_MS) }).catch(
    (error: unknown) => {
      throw new Error(`Cannot reach ${url}: ${whyFetchFailed(error)}`);
    },
  );
  const text = await response.text();
  if (!response.ok) throw new Error(`${url} answered ${response.status}: ${text.slice(0, 300)}`);
  return parseJson(text);
}

/** fetch itself says only "fetch failed". */
function whyFetchFailed(error: unknown): string {
  return messageOf(error instanceof Error ? (error.cause ?? error) : error);
}
