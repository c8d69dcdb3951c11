import { z } from "zod";
import { stringMap } from "../../../shared/api/schema.ts";
import { clusterName } from "../../../shared/events/message.ts";
import type { GoogleApi } from "../../google/api.ts";
import { gkeKubeconfig, loadKubeconfig } from "../../kubernetes/kubeconfig.ts";
import type { Login } from "../../kubernetes/login.ts";

/** How the installer reaches the cluster, as an administrator. */
const access = z.union([
  z.object({ gke_endpoint: z.string() }),
  z.object({
    kubeconfig: z.string(),
    context: z.string().nullish(),
    /** The address that functions use, if it is not the kubeconfig's own. */
    server: z.string().nullish(),
  }),
]);

export const detachment = z.object({ version: z.literal(1), cluster: clusterName, access });
export type Detachment = z.infer<typeof detachment>;

/** What Terraform tells the installer about one cluster, in KNAP_ATTACHMENT. */
export const attachment = detachment.extend({
  profile: z.string(),
  /** For each function: the names that GKE knows it by, or the secret that is to hold its kubeconfig. */
  identities: z.record(
    z.string(),
    z.union([z.object({ users: z.array(z.string()).min(1) }), z.object({ secret: z.string() })]),
  ),
  admission_url: z.url({ protocol: /^https$/ }),
  config: z.record(z.string(), stringMap).default({}),
  agent: z.object({
    bundle: z.string(),
    image: z.string(),
    replicas: z.int().min(1),
    project: z.string(),
    topic: z.string(),
    identity_provider: z.string().nullish(),
    watch: z.boolean(),
    audit_webhook: z.boolean(),
  }),
});
export type Attachment = z.infer<typeof attachment>;

export function adminKubeconfig({ access }: Detachment, google: GoogleApi): Login {
  if ("gke_endpoint" in access) return gkeKubeconfig(access.gke_endpoint, () => google.accessToken());
  return loadKubeconfig({ kubeconfig: access.kubeconfig, context: access.context ?? undefined });
}
