import { Deployment } from "../api/kubernetes.ts";
import { SYSTEM_NAMESPACE } from "../api/names.ts";
import type { ClusterApi } from "../ports/cluster.ts";

/** The Deployment of Knative's own controller, whose place knap takes. */
export const KNATIVE_CONTROLLER = "controller";

export async function knativeControllerRuns(api: Pick<ClusterApi, "get">): Promise<boolean> {
  const controller = await api.get(Deployment, SYSTEM_NAMESPACE, KNATIVE_CONTROLLER);
  return Boolean(controller?.spec.replicas || controller?.status?.replicas);
}

export const CONTROLLER_RUNS = `Knative's own controller is running (Deployment ${SYSTEM_NAMESPACE}/${KNATIVE_CONTROLLER}), and two would undo each other's work`;
