import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { json } from "node:stream/consumers";
import { postJson } from "../../infra/platform/http/client.ts";
import { listen } from "../../infra/platform/http/json-server.ts";
import { unwrap } from "../../infra/runtime/queue/push.ts";
import { QUEUED_FUNCTION_NAMES } from "../../shared/api/kinds.ts";
import { keyText } from "../../shared/events/keys.ts";
import { CLI } from "../support/cli.ts";
import { startFunction, urlOf } from "../support/function-processes.ts";
import { startNode, type WatchedProcess } from "../support/node-process.ts";

/** `knap run` with every function elsewhere: the relay, and the queue with all that waits in it. */
export const RELAY = "relay";

/**
 * The relay and each function in a process of its own. Like Cloud Run, a front gives each function a fixed URL and
 * holds its messages while it starts. It also sees which passes are under way.
 */
export class KillableKnap {
  /** The keys whose passes have been answered since the relay last started. */
  readonly answered = new Set<string>();
  /** For each kill, how many passes the process was running, or waiting for. */
  readonly kills: { victim: string; interrupted: number }[] = [];
  readonly #kubeconfig: string;
  readonly #front = createServer((request, response) => void this.#forward(request, response));
  readonly #processes = new Map<string, WatchedProcess>();
  readonly #urls = new Map<string, Promise<string>>();
  readonly #underWay = new Set<{ name: string }>();
  #trap: { victim: string; afterMs: number; spring(): void } | undefined;
  #port = 0;
  #lastHeard = 0;

  constructor(kubeconfig: string) {
    this.#kubeconfig = kubeconfig;
  }

  async start(): Promise<void> {
    this.#front.keepAliveTimeout = 0;
    this.#port = await listen(this.#front, 0, "127.0.0.1");
    await Promise.all([...QUEUED_FUNCTION_NAMES, RELAY].map((name) => this.restart(name)));
  }

  /** Ends the process with SIGKILL, and resolves when another has taken its place. */
  async restart(name: string): Promise<void> {
    const ended = this.#processes.get(name)?.stop("SIGKILL");
    const running = name === RELAY ? this.#startRelay() : startFunction(name, { KUBECONFIG: this.#kubeconfig });
    this.#processes.set(name, running);
    if (name !== RELAY) this.#urls.set(name, urlOf(running));
    await Promise.all([ended, this.#urls.get(name) ?? running.printed(/knap is ready/)]);
  }

  /** Restarts the victim `afterMs` into its next pass, or at the end of that pass and before its answer is heard. */
  killAtWork(victim: string, afterMs: number): Promise<void> {
    return new Promise((resolve) => {
      const spring = () => {
        if (this.#trap?.spring !== spring) return;
        this.#trap = undefined;
        const interrupted = [...this.#underWay].filter(({ name }) => victim === RELAY || name === victim).length;
        this.kills.push({ victim, interrupted });
        resolve(this.restart(victim));
      };
      this.#trap = { victim, afterMs, spring };
    });
  }

  /** How long no pass has been under way. */
  idleMs(): number {
    return this.#underWay.size > 0 ? 0 : Date.now() - this.#lastHeard;
  }

  async stop(): Promise<void> {
    this.#trap = undefined;
    await Promise.all([...this.#processes.values()].map((running) => running.stop()));
    this.#front.close().closeAllConnections();
    await once(this.#front, "close");
  }

  #startRelay(): WatchedProcess {
    this.answered.clear();
    const remote = QUEUED_FUNCTION_NAMES.map((name) => `--function=${name}=http://127.0.0.1:${this.#port}/${name}`);
    return startNode([CLI, "run", ...remote], { KUBECONFIG: this.#kubeconfig });
  }

  async #forward(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const name = request.url.slice(1);
    const pass = { name };
    try {
      const [body, url] = [await json(request), await this.#urls.get(name)];
      const serving = this.#processes.get(name);
      const trap = [name, RELAY].includes(this.#trap?.victim) ? this.#trap : undefined;
      this.#underWay.add(pass);
      if (trap) setTimeout(trap.spring, trap.afterMs);
      const answer = await postJson(url, body);
      this.#underWay.delete(pass);
      trap?.spring();
      if (this.#processes.get(name) !== serving) throw new Error("The answer died with its process.");
      this.answered.add(keyText(unwrap(body)));
      response.end(JSON.stringify(answer));
    } catch {
      response.destroy();
    } finally {
      this.#underWay.delete(pass);
      this.#lastHeard = Date.now();
    }
  }
}
