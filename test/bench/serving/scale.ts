// `npm run bench:scale`. docs/performance.md has the method.
import { cpus } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { Command } from "commander";
import { AGENT_PODS, knapIn } from "../../e2e/knap.ts";
import { findNodePrograms, type NodeCluster, startNodeCluster } from "../../e2e/node-cluster.ts";
import { report } from "../../support/programs.ts";
import { etcdVersion, withEtcdOnPath } from "../etcd.ts";
import { atLeast, inTurn, markdownTable, median } from "../figures.ts";
import { callsUntilQuiet, leadingPod, loseAgents } from "./agents.ts";
import { Instruments } from "./instruments.ts";
import { apiCalls } from "./logs.ts";
import { deploy, hostOf, numbered, wakeEach } from "./services.ts";

const IN_EACH_NAMESPACE = 100;
const INSTALL =
  "install --in-cluster --domain example.com --agent-image dev.local/node:1 --agent-replicas 2 --agent-max-replicas 2";

const command: Command = new Command("npm run bench:scale --")
  .description("Measures the standalone profile on a real node, beside few idle Services and many. Needs root.")
  .option("--few <n>", `idle Services at first, rounded up to ${IN_EACH_NAMESPACE}s`, atLeast(1), 200)
  .option("--many <n>", "idle Services in the end", atLeast(1), 2000)
  .option("--samples <n>", "deploys and wakes at each size", atLeast(1), 5)
  .parse();
const { few, many, samples } = command.opts();
const search = await findNodePrograms();
if (!search.found) command.error(`${search.why} ${search.howToGet}`);

const programs = withEtcdOnPath(search.programs);
const etcd = etcdVersion(programs.etcd);
const cluster = await startNodeCluster(programs);
const instruments = new Instruments(cluster);
const columns: Record<string, number>[] = [];
let idle = 0;
try {
  await knapIn(cluster, INSTALL);
  await cluster.configure("config-autoscaler", { "allow-zero-initial-scale": "true" });
  await deploy(cluster, {}, ["warm"]);
  await instruments.timeOnce(hostOf("warm"));
  for (const size of [few, many]) {
    for (; idle < size; idle += IN_EACH_NAMESPACE) {
      report(`making idle Services: ${idle} of ${size}`);
      await cluster.kubectl(`create namespace idle-${idle}`);
      await deploy(cluster, { namespace: `idle-${idle}` }, numbered("idle", IN_EACH_NAMESPACE));
    }
    columns.push(await measure());
    report(JSON.stringify(columns.at(-1)));
  }
} finally {
  await cluster.stop();
}

const rows = Object.keys(columns[0]).map((title) => {
  const [before, after] = columns.map((column) => column[title]);
  return [title, before.toFixed(0), after.toFixed(0), before ? (after / before).toFixed(2) : ""];
});
console.log(`${cpus().length} x ${cpus()[0]?.model}, Node ${process.versions.node}, etcd ${etcd}\n`);
console.log(markdownTable(["Measure", `Beside ${few}`, `Beside ${many}`, "Ratio"], rows));
for (const [reason, count] of Object.entries(instruments.failures)) {
  console.log(`${count} failed: ${reason}`);
  process.exitCode = 1;
}

async function measure(): Promise<Record<string, number>> {
  report(`measuring beside ${idle}`);
  await callsUntilQuiet(cluster, Date.now());
  const controller = await cluster.kubectl(
    "-n knative-serving get lease knap-controller -o jsonpath={..holderIdentity}",
  );
  const leader = await leadingPod(cluster);
  const memory = async (pods: string) => (await instruments.memoryGauge(pods))();
  const memories = {
    "The leading controller's memory (MiB)": await memory(`-n knative-serving ${controller}`),
    "The leading agent's memory (MiB)": await memory(`-n knative-serving ${leader}`),
    "The other agent's memory (MiB)": await memory(`${AGENT_PODS} --field-selector metadata.name!=${leader}`),
  };

  const names = numbered(`beside-${idle}`, samples);
  const deploys = await inTurn(samples, (index) => timeDeploy(cluster, names[index]));
  const wakes = await wakeEach(cluster, instruments, names);
  await cluster.kubectl(`delete ksvc ${names.join(" ")} --cascade=foreground`);

  const { failingMs, rewrittenMs, restartCalls } = await loseAgents(cluster, instruments, "warm", 1);
  return {
    ...memories,
    "A new Service at zero to Ready (ms)": median(deploys.map(({ readyMs }) => readyMs)),
    "Of that, until knap has written its HTTPRoutes (ms)": median(deploys.map(({ routedMs }) => routedMs)),
    "First answer from zero (ms)": median(wakes.map(({ ms }) => ms)),
    "API calls when the leading agent restarts": restartCalls,
    "A busy Service fails when it is killed (ms)": median(failingMs),
    "Of that, until knap has rewritten its addresses (ms)": median(rewrittenMs),
  };
}

/** From the audit log, which leaves out kubectl's own time. Its last status at zero is the one that says Ready. */
async function timeDeploy(cluster: NodeCluster, name: string): Promise<{ routedMs: number; readyMs: number }> {
  const since = Date.now();
  await deploy(cluster, {}, [name]);
  const calls = await apiCalls(cluster, since);
  const created = calls.find(({ text }) => text === `kubectl create services ${name} 201`);
  const routed = calls.findLast(({ text }) => text.startsWith(`knap create httproutes ${name}`));
  const ready = calls.findLast(({ text }) => text === `knap update services/status ${name} 200`);
  await sleep(2000);
  return { routedMs: routed.at - created.at, readyMs: ready.at - created.at };
}
