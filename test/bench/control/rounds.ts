// New Services on an empty cluster: one at a time, and many at once.
import { setTimeout as sleep } from "node:timers/promises";
import type { Programs } from "../../../infra/cli/commands/sandbox/programs.ts";
import { inTurn } from "../figures.ts";
import { type BenchCluster, onNewCluster } from "./cluster.ts";
import { cpuGauge } from "./cpu.ts";
import { Deployer } from "./deployer.ts";
import { type Knap, withKnap } from "./knap.ts";
import { REST_MS, type Sample, sample } from "./sample.ts";
import { autoscaler } from "./stand-ins.ts";
import { NO_RATE_LIMIT, withUpstream } from "./upstream.ts";

export interface Plan {
  programs: Programs;
  upstream?: string;
  rounds: number;
  singles: number;
  burst: number;
  fleet: number;
}

export interface Round {
  atZero: Sample;
  withPod: Sample;
  burst: Sample;
  /** Until the last of the burst is Ready. */
  burstCpuMs: Record<string, number>;
}

export type Contender = "knap" | "shipped" | "lifted";

const WARM_UP = 10;

/** Knative's autoscaler makes ten calls a second, whatever it is told. That alone would set the pace of a burst. */
export async function measureRound(plan: Plan, contender: Contender): Promise<Round> {
  return onNewCluster(plan.programs, plan.upstream, (cluster) =>
    withContender(plan, cluster, contender, async (knap) => {
      const { deployer, ...singles } = await besideAutoscaler(plan, cluster, () => oneAtATime(plan, cluster, knap));
      if (plan.upstream) await autoscaler(cluster);
      let burstCpuMs: Round["burstCpuMs"];
      const burst = await sample(cluster, knap, 1, async () => {
        const cpu = cpuGauge();
        const ms = await deployer.createAtOnce(plan.burst);
        burstCpuMs = cpu();
        return ms;
      });
      return { ...singles, burst, burstCpuMs };
    }),
  );
}

/** The burst with Knative's autoscaler, as a cluster in the drop-in profile has it. */
export function measureThrottledBurst(plan: Plan, contender: Contender): Promise<number> {
  return onNewCluster(plan.programs, plan.upstream, (cluster) =>
    withContender(plan, cluster, contender, () =>
      besideAutoscaler(plan, cluster, async () => (await warmedUp(cluster)).createAtOnce(plan.burst)),
    ),
  );
}

export function withContender<T>(
  plan: Plan,
  cluster: BenchCluster,
  contender: Contender,
  work: (knap?: Knap) => Promise<T>,
): Promise<T> {
  if (contender === "knap") return withKnap(cluster, {}, work);
  return withUpstream(plan.upstream, cluster, async (upstream) => {
    await upstream.webhook();
    await upstream.controller(contender === "lifted" ? NO_RATE_LIMIT : {});
    return work();
  });
}

/** Knative's own ends with `work`. The stand-in stays. */
export function besideAutoscaler<T>(plan: Plan, cluster: BenchCluster, work: () => Promise<T>): Promise<T> {
  if (!plan.upstream) return autoscaler(cluster).then(work);
  return withUpstream(plan.upstream, cluster, (upstream) => upstream.autoscaler().then(work));
}

/** Opens connections, wins elections, and has the API server compile each kind's schema. */
export async function warmedUp(cluster: BenchCluster): Promise<Deployer> {
  const deployer = await Deployer.start(cluster);
  await inTurn(WARM_UP, () => deployer.create());
  await sleep(REST_MS);
  return deployer;
}

async function oneAtATime(plan: Plan, cluster: BenchCluster, knap: Knap | undefined) {
  const deployer = await warmedUp(cluster);
  const atZero = await sample(cluster, knap, plan.singles, () => deployer.create());
  const names = Array.from({ length: plan.singles }, () => deployer.newName());
  const withPod = await sample(cluster, knap, plan.singles, (index) => deployer.create(names[index], 1));
  // Or they would scale to zero during the burst.
  await deployer.remove(names);
  await sleep(REST_MS / 2);
  return { deployer, atZero, withPod };
}
