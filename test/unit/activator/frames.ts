// HTTP/2 frame by frame, for peers that do what no library would.
import net from "node:net";
import { ignore, LOOPBACK, NAMED, serve } from "./proxy-rig.ts";

export const [DATA, HEADERS, RST_STREAM, SETTINGS, PING, GOAWAY] = [0, 1, 3, 4, 6, 7];
export const [END_STREAM, END_HEADERS, ACK] = [1, 4, 1];
const PREFACE = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

export const STATUS_200 = Buffer.from([0x88]);
/** Announces a value of 90 KB, which nghttp2 takes for an error of the whole connection. */
export const OVERSIZED_FIELD = Buffer.from([0, 1, 97, 0x7f, 0xff, 0xff, 0x05, 97]);

export function words(...values) {
  const buffer = Buffer.alloc(4 * values.length);
  for (const [at, value] of values.entries()) buffer.writeUInt32BE(value, 4 * at);
  return buffer;
}

export function requestFields(headers = {}) {
  const all = { ":method": "GET", ":scheme": "http", ":path": "/", ":authority": "cart", ...NAMED, ...headers };
  const text = (value) => Buffer.concat([Buffer.from([value.length]), Buffer.from(value)]);
  return Buffer.concat(Object.entries(all).flatMap(([name, value]) => [Buffer.from([0]), text(name), text(value)]));
}

/** Gives `send`. Acknowledges settings and pings, and hands on every frame. */
function speak(socket, skip, onFrame) {
  const send = (type, flags, id, payload = Buffer.alloc(0)) =>
    socket.write(Buffer.concat([words(payload.length).subarray(1), Buffer.from([type, flags]), words(id), payload]));
  let [rest, skipped] = [Buffer.alloc(0), 0];
  socket.setNoDelay().on("error", ignore);
  socket.on("data", (chunk) => {
    const dropped = Math.min(skip - skipped, chunk.length);
    skipped += dropped;
    rest = Buffer.concat([rest, chunk.subarray(dropped)]);
    while (rest.length >= 9 && rest.length >= 9 + rest.readUIntBE(0, 3)) {
      const payload = rest.subarray(9, 9 + rest.readUIntBE(0, 3));
      const frame = { type: rest[3], flags: rest[4], id: rest.readUInt32BE(5), payload };
      rest = rest.subarray(9 + payload.length);
      if (frame.type === SETTINGS && !(frame.flags & ACK)) send(SETTINGS, ACK, 0);
      if (frame.type === PING && !(frame.flags & ACK)) send(PING, ACK, 0, payload);
      onFrame(frame);
    }
  });
  send(SETTINGS, 0, 0);
  return send;
}

/** `onConnection({ send, socket })` gives the listener for that connection's frames. */
export function framePod(onConnection) {
  return serve(
    net.createServer((socket) => {
      const send = speak(socket, PREFACE.length, (frame) => onFrame(frame));
      const onFrame = onConnection({ send, socket });
    }),
  );
}

export function frameClient(port) {
  const socket = net.connect(port, LOOPBACK);
  socket.write(PREFACE);
  const frames = [];
  return { socket, frames, send: speak(socket, 0, (frame) => frames.push(frame)) };
}
