// The test application:   app.js [h2c]
//   /?sleep=MS   sends who it is and the most requests that it has had at once, after the sleep
//   /echo        sends the body back as it comes, and then its length in a trailer
//   /headers     sends the request's headers
//   an upgrade   echoes bytes
import http from "node:http";
import http2 from "node:http2";
import { hostname } from "node:os";

const pod = hostname();
let open = 0;
let most = 0;

function answer(request, response) {
  const { pathname, searchParams } = new URL(request.url, "http://app");
  if (pathname === "/echo") return echo(request, response);
  if (pathname === "/headers") return response.end(JSON.stringify(request.headers));
  open += 1;
  most = Math.max(most, open);
  const finish = () => {
    open -= 1;
    response.end(JSON.stringify({ revision: process.env.K_REVISION, pod, most }));
  };
  const sleepMs = Number(searchParams.get("sleep"));
  if (sleepMs > 0) setTimeout(finish, sleepMs);
  else finish();
}

function echo(request, response) {
  let length = 0;
  response.writeHead(200, { pod, trailer: "echoed", "heard-over": request.httpVersion });
  request.on("data", (chunk) => {
    length += chunk.length;
  });
  request.on("end", () => {
    response.addTrailers({ echoed: String(length) });
    response.end();
  });
  request.pipe(response, { end: false });
}

const server = process.argv[2] === "h2c" ? http2.createServer(answer) : http.createServer(answer);
server.on("upgrade", ({ headers }, socket, head) => {
  socket.write(`HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: ${headers.upgrade}\r\n\r\n`);
  socket.write(head);
  socket.on("error", () => {}).pipe(socket);
});
server.listen(Number(process.env.PORT));

// It drains nothing, so a request survives only if knap keeps the signal back.
process.on("SIGTERM", () => process.exit());
