const EVERY_MS = 3000;

/** To be called before each pass. It says that a long preview is still at work, and ends one that is interrupted. */
export function passCounter(signal: AbortSignal): () => void {
  let [passes, reportedAt] = [0, Date.now()];
  return () => {
    signal.throwIfAborted();
    passes++;
    if (Date.now() - reportedAt < EVERY_MS) return;
    reportedAt = Date.now();
    console.error(`knap: still reconciling, after ${passes} passes`);
  };
}
