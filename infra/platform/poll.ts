import { setTimeout as sleep } from "node:timers/promises";

/** Asks until the answer is truthy, less and less often. Gives undefined once `withinMs` has passed. */
export async function poll<T>(withinMs: number, ask: () => Promise<T | undefined | false>): Promise<T | undefined> {
  const deadline = Date.now() + withinMs;
  for (let pauseMs = 25; ; pauseMs = Math.min(pauseMs * 1.3, 2000)) {
    const answer = await ask();
    if (answer) return answer;
    if (Date.now() > deadline) return undefined;
    await sleep(pauseMs);
  }
}
