// What the loss of an agent costs, with and without idle Services beside a busy one.
import { setTimeout as sleep } from "node:timers/promises";
import { poll } from "../../../infra/platform/waiting.ts";
import { AGENT_PODS, agentsRolledOut } from "../../e2e/knap.ts";
import type { NodeCluster } from "../../e2e/node-cluster.ts";
import { inTurn } from "../figures.ts";
import type { Instruments } from "./instruments.ts";
import { apiCalls } from "./logs.ts";
import { hostOf } from "./services.ts";

/** Longer than any echo that the relay holds back. */
const QUIET_MS = 6000;
const PATIENCE_MS = 900_000;

export interface Losses {
  /** For each kill, from the first request that failed to the last. */
  failingMs: number[];
  /** For each kill, until knap has rewritten the busy Service's addresses. The rest is the gateway's time. */
  rewrittenMs: number[];
  /** From a deletion of the leader's pod until its successor has joined, and all is quiet. */
  restartCalls: number;
}

/** It is the leader that goes, since that costs the most. There must be two agents. */
export async function loseAgents(
  cluster: NodeCluster,
  instruments: Instruments,
  service: string,
  kills: number,
): Promise<Losses> {
  await callsUntilQuiet(cluster, Date.now());
  const [leader, since] = [await leadingPod(cluster), Date.now()];
  await cluster.kubectl(`-n knative-serving delete pod ${leader}`);
  const restartCalls = await callsUntilQuiet(cluster, since);
  const rewrittenMs: number[] = [];
  const failingMs = await inTurn(kills, async () => {
    const victim = await leadingPod(cluster);
    return instruments.timeOutage(hostOf(service), async () => {
      const killed = await instruments.kill(`-n knative-serving ${victim}`);
      await sleep(QUIET_MS);
      await callsUntilQuiet(cluster, Date.now());
      const rewritten = (await apiCalls(cluster, killed)).find(
        ({ text }) => text === `knap update endpointslices ${service}-00001-ipv4-1 200`,
      );
      rewrittenMs.push(rewritten.at - killed);
    });
  });
  return { failingMs, rewrittenMs, restartCalls };
}

export async function leadingPod(cluster: NodeCluster): Promise<string> {
  const holder = await cluster.kubectl("-n knative-serving get lease knap-agent -o jsonpath={.spec.holderIdentity}");
  const selector = `--field-selector status.podIP=${holder.split(":")[0]}`;
  return cluster.kubectl(`get pods ${AGENT_PODS} ${selector} -o jsonpath={.items[0].metadata.name}`);
}

/** Waits for both agents too. Watches, Leases and the search for kinds that are not installed go on regardless. */
export async function callsUntilQuiet(cluster: NodeCluster, since: number): Promise<number> {
  await agentsRolledOut(cluster);
  const calls = await poll(PATIENCE_MS, async () => {
    await sleep(QUIET_MS);
    const now = Date.now();
    const own = (await apiCalls(cluster, since)).filter(
      ({ text }) => text.startsWith("knap ") && !/^knap (watch |\S+ leases |list .* 404$)/.test(text),
    );
    // A leader also looks at its own Deployment every few seconds.
    return own.every(({ at, text }) => at < now - QUIET_MS || text.includes(" knap-agent ")) && own;
  });
  if (!calls) throw new Error("knap did not come to rest.");
  return calls.length;
}
