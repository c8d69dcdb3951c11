import { z } from "zod";
import { Deployment } from "../../../../shared/api/kubernetes.ts";
import { SYSTEM_NAMESPACE } from "../../../../shared/api/names.ts";
import { dropIn, type Profile, standalone } from "../../../../shared/config/profile.ts";
import type { ClusterApi } from "../../../../shared/ports/cluster.ts";
import { UserError } from "../../../../shared/util/errors.ts";
import { parseJson } from "../../../../shared/util/json.ts";
import { AGENT_NAME, type AgentSettings, agentSettings } from "../../../hosts/agent/settings.ts";
import { profileNamed } from "../../../hosts/environment.ts";

/** How knap is set up in a cluster. */
export interface Installation {
  profile: Profile;
  /** The functions run in Google Cloud, rather than in `knap run`. */
  inCloud: boolean;
  agent?: { deployment: Deployment; settings: AgentSettings };
}

const variables = z.array(z.object({ name: z.string(), value: z.string().optional() }));
const withVariables = z.object({
  template: z.object({ spec: z.object({ containers: z.array(z.object({ env: variables.default([]) })) }) }),
});

/** An agent knows its profile. `knap run` leaves no word of its own, but only drop-in runs beside Knative's autoscaler. */
export async function detectInstallation(api: ClusterApi): Promise<Installation> {
  const deployment = await api.get(Deployment, SYSTEM_NAMESPACE, AGENT_NAME);
  if (!deployment) {
    const autoscaler = await api.get(Deployment, SYSTEM_NAMESPACE, "autoscaler");
    return { profile: autoscaler?.spec.replicas ? dropIn : standalone, inCloud: false };
  }
  const variable = withVariables
    .safeParse(deployment.spec)
    .data?.template.spec.containers.flatMap(({ env }) => env)
    .find(({ name }) => name === "KNAP_AGENT");
  const settings = agentSettings.safeParse(parseJson(variable?.value ?? "")).data;
  if (!settings)
    throw new UserError(`The Deployment ${SYSTEM_NAMESPACE}/${AGENT_NAME} has no KNAP_AGENT that this knap can read.`);
  return { profile: profileNamed(settings.profile), inCloud: Boolean(settings.topic), agent: { deployment, settings } };
}

/** The advice for a part of the installation that is missing or out of date. */
export function reinstall({ inCloud, agent }: Pick<Installation, "inCloud" | "agent">): string {
  if (inCloud)
    return "Run `terraform apply`, with -replace for this cluster's terraform_data.attach if it plans nothing.";
  return `Run \`knap install${agent ? " --agent" : ""}\`.`;
}
