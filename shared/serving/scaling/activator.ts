import { Endpoints } from "../../api/kubernetes.ts";
import { ACTIVATOR_SERVICE, SYSTEM_NAMESPACE } from "../../api/names.ts";
import type { Permission } from "../../api/permissions.ts";
import type { ClusterApi } from "../../ports/cluster.ts";

export const SEE_ACTIVATOR: Permission = { kind: Endpoints, verbs: ["get"], namespace: SYSTEM_NAMESPACE };

/** Its Endpoints count even while they are empty, or a restart would start a pod for every idle Revision. */
export async function hasActivator(api: ClusterApi): Promise<boolean> {
  return (await api.get(Endpoints, SYSTEM_NAMESPACE, ACTIVATOR_SERVICE)) !== undefined;
}
