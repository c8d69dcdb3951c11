import { join } from "node:path";
import { poll } from "../../../infra/platform/waiting.ts";
import { AGENT_PODS, agentsRolledOut, installKnap, runKnap } from "../../e2e/knap.ts";
import type { NodeCluster } from "../../e2e/node-cluster.ts";
import { BASE_MANIFESTS, manifestsIn } from "../upstream-manifests.ts";

/**
 * One of the two installations. Neither has a CPU limit, nor a CPU request, which would weigh its pods differently
 * on a busy node.
 */
export interface Contender {
  name: string;
  traefikFlags: string[];
  /** Selects, for kubectl, the pods that are there with no Service. */
  residentPods: string;
  install(cluster: NodeCluster): Promise<void>;
}

export const knap: Contender = {
  name: "knap",
  traefikFlags: [],
  residentPods: AGENT_PODS,
  async install(cluster) {
    await installKnap(cluster, 1);
    await cluster.kubectl("-n knative-serving set resources deployment/knap-agent --requests=cpu=0 --limits=cpu=0");
    await runKnap(cluster);
    await agentsRolledOut(cluster);
    const alone = async () => (await cluster.kubectl(`get pods ${AGENT_PODS} -o name`)).trim().split("\n").length === 1;
    if (!(await poll(90_000, alone))) throw new Error("The agent's first pod did not go.");
  },
};

const RESIDENT = ["controller", "webhook", "autoscaler", "activator"];

export function upstreamPrograms(directory: string): string[] {
  return [...RESIDENT, "queue"].map((name) => join(directory, "bin", name));
}

/** Knative Serving from its own manifests. Traefik reads its Ingresses itself. */
export function upstream(directory: string): Contender {
  const apply = (cluster: NodeCluster, files: string[]) =>
    cluster.kubectl("apply --server-side -f -", manifestsIn(directory, files));

  return {
    name: "upstream",
    traefikFlags: [
      "--experimental.knative",
      ...["public", "private"].flatMap((side) => [
        `--providers.knative.${side}entrypoints=${side}`,
        `--providers.knative.${side}service.name=${side}`,
        `--providers.knative.${side}service.namespace=gateway`,
      ]),
    ],
    residentPods: "-n knative-serving",
    async install(cluster) {
      await apply(cluster, BASE_MANIFESTS);
      await cluster.loadPrograms(upstreamPrograms(directory));
      await cluster.configure("config-network", { "ingress-class": "traefik.ingress.networking.knative.dev" });
      await cluster.configure("config-domain", { "example.com": "" });
      await cluster.configure("config-deployment", { "queue-sidecar-cpu-request": "0" });
      await apply(cluster, [...RESIDENT.map((name) => `deployments/${name}.yaml`), "webhooks"]);
      await cluster.kubectl("-n knative-serving wait --for=condition=Available deployment --all --timeout=180s");
    },
  };
}
