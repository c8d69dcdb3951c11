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

/** Ends early, and without an error, on `signal`. */
export function pause(ms: number, signal: AbortSignal | undefined): Promise<void> {
  return sleep(ms, undefined, { signal }).catch(() => {});
}

/** Stops waiting when the signal fires, for work that cannot itself be cancelled. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal?.reason);
    if (signal?.aborted) abort();
    signal?.addEventListener("abort", abort, { once: true });
    work.then(resolve, reject).finally(() => signal?.removeEventListener("abort", abort));
  });
}
