import { CLI } from "../support/cli.ts";
import { WatchedProcess } from "../support/node-process.ts";
import { type NodeCluster, nodeAddress } from "./node-cluster.ts";

export const AGENT_PODS = "-n knative-serving -l app.kubernetes.io/name=knap-agent";

/** Installs the standalone profile, with example.com as its domain. With no agents, `knap run` is the activator. */
export async function installKnap(cluster: NodeCluster, agents = 0): Promise<void> {
  const agent = agents > 0 ? ["--agent", "--agent-image", "dev.local/node:1", "--agent-replicas", `${agents}`] : [];
  await cluster.run([process.execPath, CLI, "install", "--profile", "standalone", ...agent]);
  await cluster.configure("config-domain", { "example.com": "" });
}

export async function runKnap(cluster: NodeCluster): Promise<WatchedProcess> {
  const knap = new WatchedProcess(
    cluster.spawn([process.execPath, CLI, "run", "--profile", "standalone", "--advertise", nodeAddress]),
  );
  await knap.printed(/ready/);
  return knap;
}

export function agentsRolledOut(cluster: NodeCluster): Promise<string> {
  return cluster.kubectl("-n knative-serving rollout status deployment/knap-agent --timeout=90s");
}
