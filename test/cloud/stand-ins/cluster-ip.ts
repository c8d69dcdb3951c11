// A STAND-IN for a Service's cluster IP: an address that exists before the pod behind it does.
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import { listen } from "../../../infra/platform/http/json-server.ts";

/** Connections are dropped until `target` is set to a port on loopback. */
export async function startClusterIp() {
  const sockets = new Set();
  const server = createServer((socket) => {
    if (!service.target) return void socket.destroy();
    sockets.add(socket);
    pipeline(socket, connect(service.target, "127.0.0.1"), socket, () => sockets.delete(socket));
  });
  const service = {
    port: await listen(server, 0, "127.0.0.1"),
    target: undefined,
    stop() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
  return service;
}
