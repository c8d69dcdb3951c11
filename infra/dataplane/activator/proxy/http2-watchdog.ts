import type { Http2Session } from "node:http2";
import type { Socket } from "node:net";

const CHECK_MS = 500;
const ACK_BYTES = 9;

/**
 * After a connection error, such as a header that cannot be decoded, nghttp2 sends GOAWAY and neither reads nor writes
 * again. Node does not notice, so the session's streams would stay open for ever. This ends such a session: whenever
 * the peer has sent something, an empty SETTINGS frame is queued, and must leave. PING would do, but gRPC rations it.
 */
export function endWhenDead(session: Http2Session, socket: Socket): void {
  let read = 0;
  let writtenBeforeProbe: number | undefined;
  const onAck = () => {
    read += ACK_BYTES;
  };
  const check = () => {
    if (session.destroyed || session.connecting) return;
    const stuck = socket.bytesWritten === writtenBeforeProbe && (session.state.outboundQueueSize ?? 0) > 0;
    if (stuck && !isBlocked(socket)) session.destroy(new Error("The HTTP/2 connection has failed."));
    if (stuck) return;
    writtenBeforeProbe = undefined;
    if (socket.bytesRead === read) return;
    read = socket.bytesRead;
    writtenBeforeProbe = socket.bytesWritten;
    session.settings({}, onAck);
  };
  // Timers run before I/O, and the verdict needs a turn of it.
  const timer = setInterval(() => setImmediate(check), CHECK_MS).unref();
  session.on("close", () => clearInterval(timer));
}

/** Whether the peer is not reading. The session writes past the socket's own buffer, so only the handle knows. */
function isBlocked(socket: Socket): boolean {
  return Reflect.get(Reflect.get(socket, "_handle") ?? {}, "writeQueueSize") > 0;
}
