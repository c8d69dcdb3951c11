import { setTimeout as sleep } from "node:timers/promises";
import { poll } from "../../../infra/platform/waiting.ts";
import { installKnap } from "../../e2e/knap.ts";
import { type NodeCluster, type NodePrograms, startNodeCluster } from "../../e2e/node-cluster.ts";
import { report } from "../../support/programs.ts";
import { inTurn, median, percentile } from "../figures.ts";
import { type Losses, loseAgents } from "./agents.ts";
import type { Contender } from "./contenders.ts";
import { GATEWAY, Instruments } from "./instruments.ts";
import { apiCalls, containerdLines } from "./logs.ts";
import { type Breakdown, breakdownOf } from "./phases.ts";
import { deploy, hostOf, numbered, wakeEach } from "./services.ts";

export interface Plan {
  /** A static program to serve. Without one it is the end-to-end tests' application. */
  helloworld?: string;
  idleSeconds: number;
  wakes: number;
  rounds: number;
  seconds: number;
  /** For the latency rounds. By default, half of this contender's own warm rate. */
  steadyRate?: number;
  /** How many requests to send straight at the activator while its memory is sampled. */
  soak: number;
  /** Beside how many idle Services agents are killed and restarted. With 0, none is. */
  idle: number;
}

export interface Figures {
  idleMiB: number;
  /** One for each round. */
  perSecond: number[];
  steadyRate: number;
  /** One for each round. */
  p99Ms: number[];
  wakeMs: number[];
  /** One for each of those. */
  breakdowns: Breakdown[];
  losses?: { idle: number; alone: Losses; beside: Losses };
  soak: { requests: number; residentMiB: number }[];
  failures: Record<string, number>;
}

/** Makes a cluster for the contender alone, measures it, and takes the cluster down. */
export async function measure(programs: NodePrograms, contender: Contender, plan: Plan): Promise<Figures> {
  const say = (step: string) => report(`${contender.name}: ${step}`);
  say("starting a cluster");
  const cluster = await startNodeCluster(programs, contender.traefikFlags);
  try {
    const instruments = new Instruments(cluster);
    if (plan.helloworld) await cluster.loadPrograms([plan.helloworld]);
    await contender.install(cluster);
    await cluster.configure("config-autoscaler", { "allow-zero-initial-scale": "true" });

    say("idle memory");
    await sleep(plan.idleSeconds * 1000);
    const residentMiB = await instruments.memoryGauge(contender.residentPods);
    const idleMiB = residentMiB();

    say("requests a second");
    const host = hostOf("warm");
    await deploy(cluster, plan, ["warm"]);
    const answers = async () => (await cluster.request("public", { host })).status === 200;
    if (!(await poll(60_000, answers))) throw new Error(`${host} does not answer.`);
    const flood = async () => (await instruments.flood(GATEWAY, { Host: host }, plan.seconds)).perSecond;
    await flood(); // Opens the connections and lets a JIT compiler finish.
    const perSecond = await inTurn(plan.rounds, flood);
    await requireActivatorInPath(cluster);

    // The flood's closed connections hold their ports for a minute, and a proxy that runs out of them stalls.
    await sleep(plan.idleSeconds * 3000);
    const steadyRate = plan.steadyRate ?? Math.round(median(perSecond) / 2);
    say(`latency at ${steadyRate} requests a second`);
    const p99Ms = await inTurn(plan.rounds, async () =>
      percentile(await instruments.timeSteady(host, steadyRate, plan.seconds), 99),
    );

    say("first answers from zero");
    const wakes = await wakeAll(cluster, instruments, plan);

    if (plan.soak > 0) say(`memory over ${plan.soak} requests`);
    const soak = plan.soak > 0 ? await soakActivator(cluster, instruments, residentMiB, plan) : [];

    if (plan.idle > 0) say(`losing agents, alone and beside ${plan.idle} idle Services`);
    const losses = plan.idle > 0 ? await compareLosses(cluster, instruments, plan) : undefined;
    return { idleMiB, perSecond, steadyRate, p99Ms, ...wakes, soak, losses, failures: instruments.failures };
  } finally {
    await cluster.stop();
  }
}

async function requireActivatorInPath(cluster: NodeCluster): Promise<void> {
  const mode = await cluster.kubectl("get serverlessservice warm-00001 -o jsonpath={.spec.mode}");
  if (mode !== "Proxy") throw new Error(`The Revision is in ${mode} mode, so no activator was measured.`);
}

async function wakeAll(
  cluster: NodeCluster,
  instruments: Instruments,
  plan: Plan,
): Promise<Pick<Figures, "wakeMs" | "breakdowns">> {
  const names = numbered("cold", plan.wakes);
  await deploy(cluster, plan, names);
  const wakes = await wakeEach(cluster, instruments, names);
  const [calls, runtime] = [await apiCalls(cluster, 0), await containerdLines(cluster)];
  return {
    wakeMs: wakes.map(({ ms }) => ms),
    breakdowns: wakes.map(({ name, began, ms }) => breakdownOf(name, began, ms, calls, runtime)),
  };
}

async function compareLosses(cluster: NodeCluster, instruments: Instruments, plan: Plan): Promise<Figures["losses"]> {
  await cluster.kubectl("delete ksvc --field-selector metadata.name!=warm");
  await installKnap(cluster, 2);
  const lose = () => loseAgents(cluster, instruments, "warm", plan.rounds);
  const alone = await lose();
  await deploy(cluster, plan, numbered("idle", plan.idle));
  return { idle: plan.idle, alone, beside: await lose() };
}

async function soakActivator(
  cluster: NodeCluster,
  instruments: Instruments,
  residentMiB: () => number,
  plan: Plan,
): Promise<Figures["soak"]> {
  const { endpoints, ports } = JSON.parse(await cluster.kubectl("get endpointslice warm-00001-ipv4-1 -o json"));
  const url = `http://${endpoints[0].addresses[0]}:${ports[0].port}/`;
  const uid = await cluster.kubectl("get revision warm-00001 -o jsonpath={.metadata.uid}");
  const headers = {
    Host: hostOf("warm"),
    "Knative-Serving-Namespace": "default",
    "Knative-Serving-Revision": "warm-00001",
    "Knap-Revision-Uid": uid,
  };
  const samples: Figures["soak"] = [];
  for (let requests = 0; requests < plan.soak; ) {
    requests += (await instruments.flood(url, headers, Math.min(plan.seconds, 3))).answered;
    samples.push({ requests, residentMiB: residentMiB() });
  }
  return samples;
}
