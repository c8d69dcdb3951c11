import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { selfSignedCertificate } from "../../../infra/platform/tls.ts";
import { Deployment } from "../../../shared/api/kubernetes.ts";
import { SYSTEM_NAMESPACE } from "../../../shared/api/names.ts";
import { startEmulator } from "../emulator.ts";
import { startFront } from "../stand-ins/cloud-run.ts";
import { startClusterIp } from "../stand-ins/cluster-ip.ts";
import { startIamStandIn } from "../stand-ins/iam.ts";
import { startSecretsStandIn } from "../stand-ins/secrets.ts";
import { startTasksStandIn } from "../stand-ins/tasks.ts";
import { startAgent } from "./agent.ts";
import { startCluster } from "./cluster.ts";
import { startFunction, unpack } from "./functions.ts";
import { openMachine } from "./machine.ts";
import { openRoot } from "./terraform.ts";

const CLI = fileURLToPath(new URL("../../../infra/checkout/knap.js", import.meta.url));
const GENERATED = new URL("../../../terraform/generated.json", import.meta.url);
export const FUNCTIONS = JSON.parse(readFileSync(GENERATED, "utf8")).functions;

/** East relays its watches, and has a topic for GKE's audit log. West has the API server's audit webhook alone. */
const CLUSTERS = {
  east: { audit_logs: true, agent: { replicas: 2, watch: true, audit_webhook: false } },
  west: { audit_logs: false, agent: { replicas: 1, watch: false, audit_webhook: true } },
};

async function mapValues(record, convert) {
  const entries = Object.entries(record).map(async ([name, value]) => [name, await convert(value, name)]);
  return Object.fromEntries(await Promise.all(entries));
}

export function messagesIn(task) {
  const decode = (text) => JSON.parse(Buffer.from(text, "base64").toString());
  return decode(task.httpRequest.body).messages.map(({ data }) => decode(data));
}

/** Takes an empty project and two bare clusters to a running deployment. `defer` is given each step of the clean-up. */
export async function deploy(programs, defer) {
  const own = async (starting) => {
    defer(async () => (await Promise.resolve(starting).catch(() => {}))?.stop());
    return starting;
  };
  /** The names whose tasks run at once, whatever delay they ask for. */
  const hurried = new Set();
  const waitFor = (delayMs, task) => (hurried.has(messagesIn(task)[0].name) ? 0 : delayMs);
  const machine = await own(openMachine());
  const clusterIp = await own(startClusterIp());
  const [east, west, pubsub, tasks, secrets, terraform] = await Promise.all([
    own(startCluster(machine, programs.cluster, "east")),
    own(startCluster(machine, programs.cluster, "west", `https://127.0.0.1:${clusterIp.port}`)),
    own(startEmulator(programs.emulator)),
    own(startTasksStandIn({ waitFor })),
    own(startSecretsStandIn()),
    own(openRoot(programs.terraform)),
  ]);
  const clusters = { east, west };
  const hosts = { pubsub: pubsub.host, tasks: tasks.host };
  const iam = await own(startIamStandIn(FUNCTIONS, { ...hosts, secrets: secrets.host }));
  const tls = await selfSignedCertificate(["127.0.0.1"]);
  const fronts = await mapValues(FUNCTIONS, ({ trigger }, name) =>
    own(startFront(machine.path(`${name}.sock`), trigger === "admission" ? tls : undefined)),
  );

  const admissionSecrets = await mapValues(CLUSTERS, () => randomBytes(20).toString("hex"));
  terraform.environment = {
    ...machine.guard,
    ...iam.environmentOf("installer"),
    KNAP_ADMISSION_CA_FILE: machine.write("admission.crt", tls.cert),
    KNAP_ADMISSION_TIMEOUT: "60s",
  };
  terraform.setVariables({
    hosts,
    function_urls: await mapValues(fronts, ({ url }) => url),
    clusters: await mapValues(CLUSTERS, (cluster, name) => ({ ...cluster, kubeconfig: clusters[name].kubeconfig })),
    admission_secrets: admissionSecrets,
  });
  await terraform.run("init");
  await terraform.run("apply", "-auto-approve", "-target=terraform_data.functions");

  const { archive, deployments } = terraform.state().outputs.functions.value;
  unpack(archive, machine.path("source"));
  const functions = await mapValues(FUNCTIONS, ({ entry_point }, name) =>
    startFunction(machine, machine.path("source"), name, {
      FUNCTION_TARGET: entry_point,
      KNAP_DEPLOYMENT: deployments[name],
      KNAP_LOG_LEVEL: "debug",
      ...iam.environmentOf(name),
    }),
  );
  await terraform.run("apply", "-auto-approve");

  const agents = await mapValues(clusters, async (cluster, name) => {
    const { replicas } = (await cluster.api.get(Deployment, SYSTEM_NAMESPACE, "knap-agent")).spec;
    const pods = Array.from({ length: replicas }, (_, index) => `agent.${name}.${index}`);
    return Promise.all(pods.map((pod) => startAgent(machine, cluster, pod, iam.environmentOf(pod))));
  });
  clusterIp.target = agents.west[0].auditPort;

  const names = JSON.parse(deployments.service);
  const deadLetters = [];
  let commands = 0;
  return {
    machine,
    east,
    west,
    pubsub,
    tasks,
    secrets,
    iam,
    terraform,
    fronts,
    functions,
    agents,
    hurried,
    admissionSecrets,
    admissionCertificate: tls.cert,
    publish(cluster: string, kind: string, payloads: object[]) {
      const messages = payloads.map((payload) => ({ data: Buffer.from(JSON.stringify(payload)).toString("base64") }));
      const topic = names.topic.replace("{cluster}", cluster).replace("{kind}", kind);
      return pubsub.call("POST", `${topic}:publish`, { messages });
    },
    /** All that the dead-letter subscription has held so far. */
    async deadLetters() {
      deadLetters.push(...(await pubsub.pull(names.dead_letter_topic.replace("/topics/", "/subscriptions/"))));
      return deadLetters;
    },
    async knap({ kubeconfig }, ...args: string[]) {
      const program = machine.start(`cli.${++commands}`, [process.execPath, CLI, ...args], {
        KUBECONFIG: kubeconfig,
      });
      return { succeeded: (await program.exited).succeeded, output: program.output() };
    },
  };
}
