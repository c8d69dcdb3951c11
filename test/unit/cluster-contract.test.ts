import { beforeEach, describe } from "vitest";
import { MemoryCluster } from "../../infra/fakes/memory/cluster.ts";
import { ConfigMap } from "../../shared/api/kubernetes.ts";
import { clusterContract } from "../support/cluster-contract.ts";

describe("the in-memory cluster", () => {
  let api: MemoryCluster;
  beforeEach(() => {
    api = new MemoryCluster();
  });

  async function expiredVersion() {
    const write = () => api.seed(ConfigMap, { metadata: { namespace: "default", name: "noise" } }).metadata;
    const [expired, next] = [write(), write()];
    while (Number(api.history[0].object.metadata.resourceVersion) <= Number(next.resourceVersion)) write();
    return expired.resourceVersion;
  }

  clusterContract(() => ({ api, expiredVersion }));
});
