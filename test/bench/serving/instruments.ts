import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { type NodeCluster, nodeAddress } from "../../e2e/node-cluster.ts";
import { inCheckout } from "../../support/node-process.ts";
import { residentMiB } from "../figures.ts";

export const GATEWAY = `http://${nodeAddress}/`;
const CONNECTIONS = 32;
const OUTAGE_RATE = 50;
const TIMED = [process.execPath, inCheckout("test/bench/serving/timed.js"), GATEWAY];

/** Takes measurements in one cluster, and counts the requests that fail in any of them. */
export class Instruments {
  /** How many requests failed, by reason. */
  readonly failures: Record<string, number> = {};
  readonly #cluster: NodeCluster;

  constructor(cluster: NodeCluster) {
    this.#cluster = cluster;
  }

  /** As many requests as wrk can get answered. */
  async flood(url: string, headers: Record<string, string>, seconds: number) {
    const output = await this.#cluster.run([
      ...["wrk", "--threads=1", `--connections=${CONNECTIONS}`, `--duration=${seconds}s`, "--timeout=10s"],
      ...Object.entries(headers).map(([name, value]) => `--header=${name}: ${value}`),
      url,
    ]);
    const figure = (pattern: RegExp) => Number(pattern.exec(output)?.[1] ?? 0);
    const [requests, refused] = [figure(/(\d+) requests in/), figure(/Non-2xx or 3xx responses: (\d+)/)];
    this.#fail("wrk: error status", refused);
    for (const kind of ["connect", "read", "write", "timeout"]) {
      this.#fail(`wrk: ${kind} error`, figure(new RegExp(`Socket errors:.*${kind} (\\d+)`)));
    }
    const answered = requests - refused;
    if (answered === 0) throw new Error(`No request to ${url} succeeded:\n${output}`);
    return { answered, perSecond: (figure(/Requests\/sec:\s+([\d.]+)/) * answered) / requests };
  }

  /** When one request through the gateway was sent, and how long it took; nothing if it failed. */
  async timeOnce(host: string): Promise<{ began: number; ms: number }[]> {
    const { began, times } = await this.#time("once", host);
    return times.map((ms) => ({ began, ms }));
  }

  /** Milliseconds for each answer at a fixed rate through the gateway. */
  async timeSteady(host: string, perSecond: number, seconds: number): Promise<number[]> {
    return (await this.#time("steady", host, `${perSecond}`, `${seconds}`)).times;
  }

  /** Milliseconds from the first request that fails during `disturb` to the last. These failures are expected. */
  async timeOutage(host: string, disturb: () => Promise<void>): Promise<number> {
    const client = this.#cluster.spawn([...TIMED, "outage", host, `${OUTAGE_RATE}`]);
    const output = text(client.stdout);
    await sleep(2000);
    await disturb().finally(() => client.stdin.end());
    const { times } = JSON.parse(await output);
    return times.length > 0 ? Math.max(...times) - Math.min(...times) + 1000 / OUTAGE_RATE : 0;
  }

  /** Ends the pods' containers with SIGKILL, and gives the time at which it began to. */
  async kill(pods: string): Promise<number> {
    const [ids, began] = [await this.#containersOf(pods), Date.now()];
    for (const id of ids) await this.#tasks("kill", "--signal", "SIGKILL", id);
    return began;
  }

  /** Gives a way to read the sum of the pods' resident memory, in MiB. */
  async memoryGauge(pods: string): Promise<() => number> {
    const [ids, tasks] = [await this.#containersOf(pods), await this.#tasks("ls")];
    const pids = ids.map((id) => {
      const pid = new RegExp(`^${id}\\s+(\\d+)`, "m").exec(tasks)?.[1];
      if (!pid) throw new Error(`A container of the pods "${pods}" is not running.`);
      return pid;
    });
    return () => pids.reduce((sum, pid) => sum + residentMiB(pid), 0);
  }

  async #containersOf(pods: string): Promise<string[]> {
    const ids = await this.#cluster.kubectl(`get pods ${pods} -o jsonpath={..containerStatuses[*].containerID}`);
    return ids.replaceAll("containerd://", "").split(" ");
  }

  #tasks(...args: string[]): Promise<string> {
    const socket = join(this.#cluster.directory, "containerd.sock");
    return this.#cluster.run(["ctr", "-a", socket, "-n", "k8s.io", "tasks", ...args]);
  }

  async #time(...args: string[]): Promise<{ began: number; times: number[] }> {
    const { began, times, failures } = JSON.parse(await this.#cluster.run([...TIMED, ...args]));
    for (const reason of failures) this.#fail(reason, 1);
    return { began, times };
  }

  #fail(reason: string, count: number): void {
    if (count > 0) this.failures[reason] = (this.failures[reason] ?? 0) + count;
  }
}
