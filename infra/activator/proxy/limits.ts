export const HEADER_BYTES = 256 * 1024;

/** The address of a pod that has vanished answers nothing at all. */
export const CONNECT_MS = 1000;

/** Below any application's own limit, so that the reuse of a connection does not race with its close. */
export const POOL_IDLE_MS = 1000;

export const HTTP2_CONNECTION_WINDOW = 16 * 1024 * 1024;

export const HTTP2_OPTIONS = {
  maxSessionMemory: 1024, // megabytes
  maxHeaderListPairs: 8192,
  maxSendHeaderBlockLength: 2 * HEADER_BYTES,
  // One gateway connection carries the cancellations of many clients. Node 20 ignores these two.
  streamResetBurst: 100_000,
  streamResetRate: 10_000,
  settings: { enablePush: false, initialWindowSize: 1024 * 1024, maxHeaderListSize: HEADER_BYTES },
};
