import type { Socket } from "node:net";
import { CONNECT_MS } from "./limits.ts";

export function connectPromptly(socket: Socket, host: string, port: number): Socket {
  socket.connect({ host, port }).setNoDelay().setKeepAlive(true, 15_000);
  const giveUp = () => {
    if (socket.connecting) socket.destroy(new Error("The connection was not accepted in time."));
  };
  // Timers run before I/O, so after a busy spell the connection gets one more turn of the loop to be noticed.
  const timer = setTimeout(() => setImmediate(giveUp), CONNECT_MS);
  const stop = () => clearTimeout(timer);
  return socket.once("connect", stop).once("close", stop);
}
