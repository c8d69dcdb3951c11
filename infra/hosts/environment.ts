import { PROFILES, type Profile } from "../../shared/config/profile.ts";
import { clusterName } from "../../shared/events/message.ts";
import type { Cluster } from "../../shared/reconcile/pass.ts";
import { UserError } from "../../shared/util/errors.ts";
import { KubernetesClient } from "../kubernetes/client.ts";
import { loadKubeconfig } from "../kubernetes/kubeconfig.ts";
import { HttpImageRegistry } from "../registry/registry.ts";

export function profileNamed(name: string): Profile {
  const profile = PROFILES.find((candidate) => candidate.name === name);
  if (!profile)
    throw new UserError(`There is no profile "${name}". Choose from: ${PROFILES.map(({ name }) => name).join(", ")}.`);
  return profile;
}

export function checkedClusterName(name: string): string {
  if (clusterName.safeParse(name).success) return name;
  throw new UserError(
    `"${name}" cannot name a cluster. Use up to 40 lower-case letters, digits and dashes, starting with a letter.`,
  );
}

/** The clusters that a function serves. A message can name one of these, and can never supply an address. */
export function clustersFromEnvironment(): ReadonlyMap<string, Cluster> {
  const name = checkedClusterName(process.env.KNAP_CLUSTER || "default");
  const profile = profileNamed(process.env.KNAP_PROFILE || "standalone");
  return new Map([[name, { api: new KubernetesClient(loadKubeconfig()), profile, registry: new HttpImageRegistry() }]]);
}
