import { once } from "node:events";
import { catalog } from "../../../functions/catalog.ts";
import type { Profile } from "../../../shared/config/profile.ts";
import { UserError } from "../../../shared/util/errors.ts";
import { definedEntries, unlessEmpty } from "../../../shared/util/json.ts";
import { portsFrom } from "../../dataplane/activator/members.ts";
import { DRAIN_SECONDS } from "../../hosts/agent/settings.ts";
import { checkedClusterName, profileNamed } from "../../hosts/environment.ts";
import { installActivatorService } from "../../install/activator.ts";
import { agentIsTerraforms, agentManifests } from "../../install/agent.ts";
import { liveSettings, requireCompatibleCluster } from "../../install/compatibility.ts";
import { mirroredHelperImage } from "../../install/helper-image.ts";
import {
  INSTALLATION_PERMISSIONS,
  type InstallReporter,
  install as installBase,
  installManifests,
} from "../../install/install.ts";
import { requirePermissions } from "../../install/preflight.ts";
import { planHandback, planTakeover, type Step } from "../../install/takeover.ts";
import { attached, uninstall as uninstallParts } from "../../install/uninstall.ts";
import type { KubernetesClient } from "../../kubernetes/client.ts";
import { connect, type KubeconfigOptions } from "../../kubernetes/kubeconfig.ts";
import { createLog } from "../../platform/log.ts";
import { printOutcome, printStranded } from "../../platform/terminal.ts";
import { HttpImageRegistry } from "../../registry/registry.ts";
import { type Runner, runnerPermissions, startRunner } from "./run/runner.ts";
import { runSandbox, type SandboxOptions } from "./sandbox/sandbox.ts";

interface ClusterOptions extends KubeconfigOptions {
  profile: string;
}

/** Entries for config-knap. One that is not given keeps its value. */
interface Switches {
  readPullSecrets?: boolean;
  buildKind?: object[];
  helperImage?: string;
}

interface AgentOptions {
  agent?: boolean;
  agentImage: string;
  agentReplicas: number;
}

/** A stopping `knap run` lets requests finish, as an agent does. */
export const RUN_DRAIN_MS = DRAIN_SECONDS * 1000;

interface RunOptions extends ClusterOptions {
  advertise?: string;
  admissionPort: number;
  activatorPort: number;
  cluster: string;
  sweepInterval: number;
  function?: Record<string, string>;
}

export function sandbox(options: SandboxOptions, signal: AbortSignal): Promise<void> {
  return runSandbox(catalog, options, signal);
}

export async function install(options: ClusterOptions & Switches & AgentOptions): Promise<void> {
  const profile = profileNamed(options.profile);
  if (options.agent && profile.dataPlane === "knative")
    throw new UserError(`The profile ${profile.name} uses Knative's activator and autoscaler, and needs no --agent.`);
  const client = connect(options);
  const mirrored = options.helperImage ? undefined : await mirroredHelperImage(client, options.agentImage);
  await installWith(client, { helperImage: mirrored, ...options }, printOutcome);
  if (mirrored) console.log(`Pods will take their helper from ${mirrored}. Name another image with --helper-image.`);
  if (options.agent) await installAgent(client, profile, options);
  console.log(`Installed in ${client.connection.server}. Next: knap run --profile ${profile.name} --advertise IP`);
}

async function installAgent(client: KubernetesClient, profile: Profile, options: AgentOptions): Promise<void> {
  await requireCompatibleCluster(client, profile);
  if (await agentIsTerraforms(client))
    throw new UserError("This cluster's agent came from Terraform. Change it there, or leave --agent out.");
  const { agentBundle } = await import("../../install/cloud/bundle.ts");
  const agent = { image: options.agentImage, replicas: options.agentReplicas, watch: false, audit_webhook: false };
  const { knap } = await liveSettings(client);
  const parts = agentManifests(
    { cluster: "default", profile: profile.name, agent },
    await agentBundle(),
    catalog,
    knap,
  );
  await installActivatorService(client, printOutcome);
  await installManifests(client, parts.map(attached), printOutcome);
}

async function installWith(
  client: KubernetesClient,
  { readPullSecrets, buildKind, helperImage }: Switches,
  report: InstallReporter,
): Promise<void> {
  await requirePermissions(client, INSTALLATION_PERMISSIONS, "Install with an administrator's.");
  const data = definedEntries({
    "read-pull-secrets": readPullSecrets?.toString(),
    "build-kinds": buildKind && JSON.stringify(buildKind),
    "helper-image": helperImage,
  });
  await installBase(
    client,
    (switches) => runnerPermissions(catalog, switches),
    report,
    unlessEmpty(data) && { "config-knap": data },
  );
}

export async function takeover(options: KubeconfigOptions & Switches & { dryRun?: boolean }): Promise<void> {
  const client = connect(options);
  const steps = await planTakeover(client, {
    admitted: catalog.admission.kinds,
    install: () => installWith(client, options, () => {}),
  });
  await carryOut(
    steps,
    options,
    "Knative's controller and webhook have stopped. Start knap now: knap run --profile drop-in --advertise IP, or terraform apply with that profile.",
  );
}

export async function handback(options: KubeconfigOptions & { dryRun?: boolean }): Promise<void> {
  const steps = await planHandback(connect(options));
  await carryOut(
    steps,
    options,
    "Knative is in control again, and knap stands down. Stop it, and run `knap uninstall` to remove its permissions.",
  );
}

async function carryOut(steps: Step[], { dryRun }: { dryRun?: boolean }, conclusion: string): Promise<void> {
  for (const { title, run } of steps) {
    console.log(dryRun ? `would ${title}` : title);
    if (!dryRun) await run();
  }
  console.log(dryRun ? "Nothing was changed." : conclusion);
}

export async function uninstall(options: KubeconfigOptions & { deleteApplications?: boolean }): Promise<void> {
  const client = connect(options);
  printStranded(await uninstallParts(client, options.deleteApplications ?? false, printOutcome));
  console.log(`Uninstalled from ${client.connection.server}.`);
}

const ACTIVATOR_NOTES: Record<Runner["activator"], string> = {
  here: "The activator runs in this process.",
  agent: "The activator runs in the agent.",
  knative: "The activator is Knative's.",
  none: "There is no activator, so scale does not follow load. See knap install --agent.",
};

/** Kubernetes refuses such an address in Endpoints. */
function isLoopback(ip: string): boolean {
  return ip.startsWith("127.") || ip === "::1";
}

export async function run(options: RunOptions, signal: AbortSignal): Promise<void> {
  const { advertise, admissionPort, function: remote = {} } = options;
  const names = [...Object.keys(catalog.functions), "admission"];
  const unknown = Object.keys(remote).find((name) => !names.includes(name));
  if (unknown) throw new UserError(`There is no function "${unknown}". Choose from: ${names.join(", ")}.`);

  const [profile, cluster] = [profileNamed(options.profile), checkedClusterName(options.cluster)];
  const api = connect(options);
  const runner = await startRunner({
    ...catalog,
    api,
    cluster,
    profile,
    registry: new HttpImageRegistry(),
    remote,
    sweepIntervalMs: options.sweepInterval,
    advertise: advertise ? { address: advertise, port: admissionPort } : undefined,
    activator:
      advertise && !isLoopback(advertise) ? { ip: advertise, ports: portsFrom(options.activatorPort) } : undefined,
    drainMs: RUN_DRAIN_MS,
    log: createLog(),
  });
  const admissionNote = advertise ? `admission at ${advertise}` : "no admission (see --advertise)";
  console.log(
    `knap is ready: profile ${profile.name}, cluster ${api.connection.server}, ${admissionNote}\n${ACTIVATOR_NOTES[runner.activator]}`,
  );
  const ending = signal.aborted || (await Promise.race([once(signal, "abort"), runner.replaced]));
  await runner.stop();
  if (ending instanceof UserError) throw ending;
}
