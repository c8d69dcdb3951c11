import { readFileSync } from "node:fs";
import { ConfigMap, Secret } from "../../../shared/api/kubernetes.ts";
import { SYSTEM_NAMESPACE } from "../../../shared/api/names.ts";
import { describeProblems } from "../../../shared/api/problems.ts";
import { type ConfigData, configProblems } from "../../../shared/config/settings.ts";
import { readConfigMaps } from "../../../shared/config/snapshot.ts";
import type { ClusterApi } from "../../../shared/ports/cluster.ts";
import { UserError } from "../../../shared/util/errors.ts";
import { definedEntries, omitKeys } from "../../../shared/util/json.ts";
import type { GoogleApi } from "../../google/api.ts";
import { storeSecret } from "../../google/secrets.ts";
import { profileNamed } from "../../hosts/environment.ts";
import { KubernetesClient } from "../../kubernetes/client.ts";
import type { Catalog } from "../../runtime/catalog.ts";
import { installActivatorService } from "../activator.ts";
import { AUDIT_SECRET, agentManifests, newAuditSecret } from "../agent.ts";
import { liveSettings, requireCompatibleCluster } from "../compatibility.ts";
import { baseParts, type InstallReporter, installManifests, isInstalledByKnap } from "../install.ts";
import { ValidatingWebhooks } from "../kinds.ts";
import { requireNoRunner } from "../run-lease.ts";
import { attached } from "../uninstall.ts";
import { registerWebhooks, unregisterWebhooks, WEBHOOKS_NAME } from "../webhooks.ts";
import { type Attachment, adminKubeconfig } from "./attachment.ts";
import { identitiesFor, kubeconfigFor } from "./identities.ts";

/** On a ConfigMap: the keys that came from Terraform. */
const TERRAFORM_KEYS = "knap.dev/terraform-keys";

export interface AttachOptions {
  catalog: Catalog;
  google: GoogleApi;
  report: InstallReporter;
  /** For an admission endpoint whose certificate is not publicly signed. */
  certificate?: string;
  /** New permissions in Google Cloud can take minutes to hold. */
  admissionWithinMs: number;
}

/** Connects a cluster to the functions, and resolves once its API server gets answers from admission. Safe to repeat. */
export async function attach(attachment: Attachment, options: AttachOptions): Promise<void> {
  const { catalog, google, report } = options;
  checkSettings(attachment);
  const config = adminKubeconfig(attachment, google);
  const client = new KubernetesClient(config);

  await requireNoRunner(client);
  await installManifests(client, baseParts(attachment.config), report);
  await dropFormerEntries(client, attachment.config);
  const profile = profileNamed(attachment.profile);
  await requireCompatibleCluster(client, profile);
  const { knap } = await liveSettings(client);
  const identities = identitiesFor(catalog, attachment, knap);
  await installManifests(client, identities.flatMap(({ parts }) => parts).map(attached), report);
  const server = ("server" in attachment.access && attachment.access.server) || config.cluster.server;
  for (const { account, secret } of identities.flatMap(({ kubeconfig }) => kubeconfig ?? []))
    await storeSecret(google, secret, await kubeconfigFor(client, account, { ...config.cluster, server }));
  const exempt = identities.flatMap(({ usernames }) => usernames);
  await registerAdmission(client, attachment, exempt, options);

  // An API server holds the token and the certificate, so they are made only once.
  const lacksAuditSecret =
    attachment.agent.audit_webhook && !(await client.get(Secret, SYSTEM_NAMESPACE, AUDIT_SECRET));
  if (profile.dataPlane === "knap") await installActivatorService(client, report);
  const agent = agentManifests(attachment, readFileSync(attachment.agent.bundle), catalog, knap).map(attached);
  await installManifests(client, [...(lacksAuditSecret ? [await newAuditSecret()] : []), ...agent], report);
}

/** Removes the entries that an earlier apply set and this one does not. Entries added by hand stay. */
export async function dropFormerEntries(api: ClusterApi, config: ConfigData): Promise<void> {
  for (const map of (await readConfigMaps(api)).filter(isInstalledByKnap)) {
    const { name, annotations } = map.metadata;
    const [former, present] = [annotations?.[TERRAFORM_KEYS]?.split(",") ?? [], Object.keys(config[name] ?? {}).sort()];
    if (former.join() === present.join()) continue;
    const data = omitKeys(map.data, (key) => former.includes(key) && !present.includes(key));
    const metadata = {
      ...map.metadata,
      annotations: definedEntries({ ...annotations, [TERRAFORM_KEYS]: present.join() || undefined }),
    };
    await api.update(ConfigMap, { ...map, metadata, data });
  }
}

function checkSettings({ cluster, profile, config }: Attachment): void {
  profileNamed(profile);
  for (const [name, data] of Object.entries(config)) {
    const problems = configProblems(name, data);
    if (problems.length > 0)
      throw new UserError(`Correct ${name} in the config of cluster "${cluster}": ${describeProblems(problems)}`);
  }
}

async function registerAdmission(
  client: KubernetesClient,
  { admission_url }: Attachment,
  exempt: string[],
  { catalog, certificate, admissionWithinMs: withinMs }: AttachOptions,
): Promise<void> {
  const endpoint = { url: admission_url, certificate, exempt, kinds: catalog.admission.kinds };
  const isFirstTime = !(await client.get(ValidatingWebhooks, undefined, WEBHOOKS_NAME));
  const advice =
    "Check that the API server may call the admission function, and see that function's log for whether it can reach the cluster.";
  await registerWebhooks(client, endpoint, { withinMs, advice }).catch(async (error: unknown) => {
    // A first attempt that fails must not leave the cluster refusing every Service.
    if (isFirstTime) await unregisterWebhooks(client, endpoint);
    throw error;
  });
}
