// How replicas read each other's reports. Each asks the addresses in the roster, so nobody else can feed it counts.
import http, { type RequestListener } from "node:http";
import { json } from "node:stream/consumers";
import { type Report, report } from "./report.ts";

const ANSWER_WITHIN_MS = 1500;

/** `onHurry` is called when the asker has news that should not wait for the next second. */
export function reportListener(current: () => Report, onHurry: () => void): RequestListener {
  return ({ url }, response) => {
    if (url !== "/report" && url !== "/report?hurry") return void response.writeHead(404).end();
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(current()));
    if (url !== "/report") onHurry();
  };
}

export class PeerClient {
  readonly #agent = new http.Agent({ keepAlive: true });

  async read(address: { host: string; port: number }, hurry: boolean): Promise<Report> {
    const options = {
      ...address,
      path: hurry ? "/report?hurry" : "/report",
      agent: this.#agent,
      signal: AbortSignal.timeout(ANSWER_WITHIN_MS),
    };
    const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
      http.get(options, resolve).on("error", reject);
    });
    return report.parse(await json(response));
  }

  close(): void {
    this.#agent.destroy();
  }
}
