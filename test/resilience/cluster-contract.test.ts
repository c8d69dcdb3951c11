import { afterAll, beforeAll } from "vitest";
import { catalog } from "../../functions/catalog.ts";
import { prepareCluster } from "../../infra/cli/commands/sandbox/clusters.ts";
import { type ControlPlane, startControlPlane } from "../../infra/cli/commands/sandbox/control-plane.ts";
import { KubernetesClient } from "../../infra/kubernetes/client.ts";
import { loadKubeconfig } from "../../infra/kubernetes/kubeconfig.ts";
import { clusterContract } from "../support/cluster-contract.ts";
import { describeWithPrograms } from "../support/programs.ts";

const connect = (kubeconfig: string) => new KubernetesClient(loadKubeconfig({ kubeconfig }));

await describeWithPrograms("a real API server", (programs) => {
  let controlPlane: ControlPlane;
  let api: KubernetesClient;

  beforeAll(async () => {
    controlPlane = await startControlPlane(programs, {
      beforeControllers: (kubeconfig) => prepareCluster(connect(kubeconfig), catalog),
    });
    api = connect(controlPlane.kubeconfig);
  });
  afterAll(() => controlPlane?.stop());

  // The server's history of a kind begins when its CRD is made, long after the first version.
  clusterContract(() => ({ api, expiredVersion: async () => "1" }));
});
