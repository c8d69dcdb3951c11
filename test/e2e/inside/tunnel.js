// Lets a test outside the network namespace reach a port in it:   tunnel.js SOCKET_PATH ADDRESS PORT
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";

const [path, host, port] = process.argv.slice(2);

createServer({ allowHalfOpen: true }, (outside) => {
  const inside = connect({ host, port: Number(port), allowHalfOpen: true });
  pipeline(outside, inside, outside, () => {});
}).listen(path, () => console.log("listening"));
