import type { ServerHttp2Session } from "node:http2";
import type { Socket } from "node:net";

/**
 * Node refuses a request on a closed session from inside nghttp2's parser, which then writes to freed memory. Any client
 * can cause that, since its GOAWAY makes Node call close(). So close() only says GOAWAY until the last stream has ended.
 */
export function closeOnlyWhenEmpty(session: ServerHttp2Session, socket: Socket): void {
  const close = session.close.bind(session);
  let [streams, closing] = [0, false];
  // By then the parser has returned, and has announced every stream that it found.
  const closeIfEmpty = (): unknown => closing && setImmediate(() => streams === 0 && close());
  session.on("stream", (stream) => {
    streams++;
    stream.on("close", () => --streams === 0 && closeIfEmpty());
  });
  session.close = () => {
    if (socket.destroyed || session.destroyed) return close();
    if (!closing) session.goaway();
    closing = true;
    closeIfEmpty();
  };
}
