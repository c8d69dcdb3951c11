import { DEFAULT_HELPER_IMAGE } from "../../shared/api/helper.ts";
import { ConfigMap } from "../../shared/api/kubernetes.ts";
import { SYSTEM_NAMESPACE } from "../../shared/api/names.ts";
import type { ClusterApi } from "../../shared/ports/cluster.ts";

/** A cluster that takes Node from a mirror of Docker Hub may reach no other registry. Never overrides config-knap. */
export async function mirroredHelperImage(api: ClusterApi, agentImage: string): Promise<string | undefined> {
  const mirror = /^(.+)\/node([:@][^/]+)?$/.exec(agentImage)?.[1];
  if (!mirror) return undefined;
  const named = (await api.get(ConfigMap, SYSTEM_NAMESPACE, "config-knap"))?.data?.["helper-image"]?.trim();
  return named ? undefined : `${mirror}/${DEFAULT_HELPER_IMAGE}`;
}
