// How replicas read each other's reports. Each asks the addresses in the roster, so nobody else can feed it counts.
import http, { type RequestListener } from "node:http";
import { json } from "node:stream/consumers";
import { isBearerOf } from "../../platform/http/bearer.ts";
import { type Report, report } from "./report.ts";
import type { Roster } from "./roster.ts";

type Listing = Pick<Roster, "members" | "secret">;

const ANSWER_WITHIN_MS = 1500;

/** `onHurry` is called when the asker has news that should not wait for the next second. */
export function reportListener(roster: Listing, current: () => Report, onHurry: () => void): RequestListener {
  return (request, response) => {
    const { url } = request;
    if (!isFromReplica(roster, request)) return void response.writeHead(403).end();
    if (url !== "/report" && url !== "/report?hurry") return void response.writeHead(404).end();
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(current()));
    if (url !== "/report") onHurry();
  };
}

/** A report names every tenant's Revisions and their load. During an upgrade, a listed replica may send no secret. */
function isFromReplica({ members = [], secret }: Listing, { headers, socket }: http.IncomingMessage): boolean {
  const from = socket.remoteAddress?.replace(/^::ffff:/, "");
  const listed = socket.remoteAddress !== socket.localAddress && members.some(({ ip }) => ip === from);
  return listed || isBearerOf(secret ?? "", headers.authorization);
}

export class PeerClient {
  readonly #agent = new http.Agent({ keepAlive: true });

  async read(address: { host: string; port: number }, secret: string | undefined, hurry: boolean): Promise<Report> {
    const options = {
      ...address,
      path: hurry ? "/report?hurry" : "/report",
      headers: { authorization: `Bearer ${secret}` },
      agent: this.#agent,
      signal: AbortSignal.timeout(ANSWER_WITHIN_MS),
    };
    const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
      http.get(options, resolve).on("error", reject);
    });
    if (response.statusCode !== 200) throw new Error(`it answered ${response.resume().statusCode}`);
    return report.parse(await json(response));
  }

  close(): void {
    this.#agent.destroy();
  }
}
