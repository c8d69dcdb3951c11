import { Agent, get } from "node:http";

const agent = new Agent({ keepAlive: true });

/** One GET, never retried. Gives the `body` of a complete 200, and otherwise the `failure`. */
export function ask(url, host) {
  return new Promise((resolve) => {
    const fail = (error) => resolve({ failure: error.message });
    const request = get(url, { agent, headers: { host }, timeout: 60_000 }, (response) => {
      let body = "";
      response.setEncoding("utf8").on("error", fail);
      response.on("data", (chunk) => {
        body += chunk;
      });
      response.on("end", () => {
        resolve(response.statusCode === 200 ? { body } : { failure: `${response.statusCode} ${body.trim()}` });
      });
    });
    request.on("error", fail).on("timeout", () => request.destroy(new Error("no answer")));
  });
}
