// Clients that ask the test application again as soon as it answers:   load.js URL HOST
// Each line of input sets how many there are. Each line of output is the outcome of one request.
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { ask } from "./ask.js";

const [url, host] = process.argv.slice(2);
let wanted = 0;
let running = 0;

async function client() {
  running += 1;
  while (running <= wanted) {
    const { body, failure } = await ask(url, host);
    console.log(body ?? JSON.stringify({ failure: `${new Date().toISOString()} ${failure}` }));
    if (failure) await sleep(100);
  }
  running -= 1;
}

for await (const line of createInterface({ input: process.stdin })) {
  wanted = Number(line);
  while (running < wanted) void client();
}
wanted = 0;
