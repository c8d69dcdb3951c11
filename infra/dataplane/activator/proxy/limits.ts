export const HEADER_BYTES = 256 * 1024;

/**
 * A longer field is fatal to a whole HTTP/2 connection, which a gateway shares among tenants. Told this limit, the
 * gateway fails just the request.
 */
export const HTTP2_HEADER_BYTES = 64 * 1024;

/** Longer than gateways keep a connection that they opened and did not need. */
export const HEAD_WITHIN_MS = 120_000;

/** Longer than gateways keep an idle connection, so that its close never races with a request. */
export const CLIENT_IDLE_MS = 2 * 3600_000;

/** The address of a pod that has vanished answers nothing at all. */
export const CONNECT_MS = 1000;

/** Below any application's own limit, so that the reuse of a connection does not race with its close. */
export const POOL_IDLE_MS = 1000;

/** How long a pod gets to close a connection first. Whoever does so keeps its port for a minute, and we have one for each request. */
export const POD_CLOSES_WITHIN_MS = 50;

/** What TCP sends on a new connection without waiting for the other side. */
export const FIRST_FLIGHT_BYTES = 12 * 1024;

/** The objects that stand for one request. */
export const REQUEST_BYTES = 8 * 1024;

/** What a chunk of a body costs beside its bytes. */
export const CHUNK_BYTES = 256;

/** How much of a waiting request's body is read. */
export const READ_AHEAD_BYTES = 64 * 1024;

/** More than a server's first window, which is all that can have been sent on a stream that it refuses. */
export const REPLAY_BYTES = 2 * 1024 * 1024;

const STREAM_WINDOW = 128 * 1024;

/** What piles up in a stream that is not read. */
export const STALLED_BYTES = STREAM_WINDOW + 64 * 1024;

export const HTTP2_CONNECTION_WINDOW = 16 * 1024 * 1024;

export const HTTP2_OPTIONS = {
  maxSessionMemory: 1024, // megabytes
  maxHeaderListPairs: 8192,
  maxSendHeaderBlockLength: 2 * HTTP2_HEADER_BYTES,
  maxOutstandingSettings: 1000,
  // One gateway connection carries the mistakes and cancellations of many clients. Node 20 ignores the last two.
  maxSessionInvalidFrames: 2 ** 31 - 1,
  streamResetBurst: 100_000,
  streamResetRate: 10_000,
  settings: { enablePush: false, initialWindowSize: STREAM_WINDOW, maxHeaderListSize: HTTP2_HEADER_BYTES },
};

/** Finds a peer that has vanished. */
export const TCP_OPTIONS = { noDelay: true, keepAlive: true, keepAliveInitialDelay: 60_000 };
