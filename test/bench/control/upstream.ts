// Knative's own programs, as processes beside the API server.
import { once } from "node:events";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { freePort } from "../../../infra/cli/commands/sandbox/control-plane.ts";
import { type RunningProgram, Workspace } from "../../../infra/cli/commands/sandbox/workspace.ts";
import { poll } from "../../../infra/platform/waiting.ts";
import { SYSTEM_NAMESPACE } from "../../../shared/api/names.ts";
import { Service } from "../../../shared/api/serving.ts";
import { manifestsIn } from "../upstream-manifests.ts";
import type { BenchCluster } from "./cluster.ts";
import { NAMESPACE } from "./deployer.ts";

export const UPSTREAM_PROGRAMS = ["controller", "webhook", "autoscaler"];
export const NO_RATE_LIMIT = { KUBE_API_QPS: "1000", KUBE_API_BURST: "2000" };
/** Fixed in both the controller, for its probes, and the autoscaler. Only the controller works without it. */
const CONTESTED_PORT = 8080;

/** Runs `work` with a way to start the programs, and ends them afterwards. */
export async function withUpstream<T>(
  directory: string,
  cluster: BenchCluster,
  work: (upstream: Upstream) => Promise<T>,
): Promise<T> {
  const workspace = new Workspace(join(tmpdir(), "knap-upstream-"));
  try {
    const upstream = new Upstream(directory, cluster, workspace);
    return await Promise.race([work(upstream), upstream.crashed]);
  } finally {
    await workspace.close();
  }
}

export class Upstream {
  readonly crashed: Promise<never>;
  readonly #directory: string;
  readonly #cluster: BenchCluster;
  readonly #workspace: Workspace;
  #onCrash: (error: Error) => void;

  constructor(directory: string, cluster: BenchCluster, workspace: Workspace) {
    this.#directory = directory;
    this.#cluster = cluster;
    this.#workspace = workspace;
    this.crashed = new Promise((_resolve, reject) => {
      this.#onCrash = reject;
    });
  }

  async controller(environment = {}): Promise<RunningProgram> {
    const placeholder = createServer().listen(CONTESTED_PORT, "127.0.0.1");
    await once(placeholder, "listening");
    try {
      return await this.#elect("controller", environment);
    } finally {
      await once(placeholder.close(), "close");
    }
  }

  /** As the administrator, so that its calls are counted on neither side. Its own rate limit stays, on both. */
  autoscaler(): Promise<RunningProgram> {
    return this.#elect("autoscaler", { KUBECONFIG: this.#cluster.controlPlane.kubeconfig, POD_IP: "198.19.0.2" });
  }

  /** Resolves once the API server calls it, and it has filled in its registrations. */
  async webhook(): Promise<void> {
    const { api, kubectl } = this.#cluster;
    const port = await freePort();
    const registrations = manifestsIn(this.#directory, ["webhooks"]);
    for (const { clientConfig } of registrations.items.flatMap(({ webhooks = [] }) => webhooks))
      clientConfig.service.port = port;
    await kubectl(`-n ${SYSTEM_NAMESPACE} create service externalname webhook --external-name=localhost`);
    await kubectl("create -f -", registrations);
    const program = await this.#start("webhook", { WEBHOOK_NAME: "webhook", WEBHOOK_PORT: String(port) });

    const template = { spec: { containers: [{ image: "dev.local/app:1" }, { image: "dev.local/app:1" }] } };
    const invalid = { metadata: { namespace: NAMESPACE, name: "probe" }, spec: { template } };
    const refuses = () =>
      api.create(Service, invalid, { dryRun: true }).then(
        () => false,
        ({ message }) => message.includes("denied the request"),
      );
    if (!(await poll(90_000, refuses))) throw new Error(`Knative's webhook is not called: ${program.logTail()}`);
  }

  /** Resolves once the program has a Lease, by when it has tried all its ports. */
  async #elect(name: string, environment: object): Promise<RunningProgram> {
    const program = await this.#start(name, environment);
    const leads = async () =>
      (await this.#cluster.kubectl(`-n ${SYSTEM_NAMESPACE} get leases -o name`)).includes(`/${name}`);
    if (!(await poll(90_000, leads))) throw new Error(`Knative's ${name} does not lead: ${program.logTail()}`);
    return program;
  }

  async #start(name: string, environment: object): Promise<RunningProgram> {
    const program = this.#workspace.start(name, [join(this.#directory, "bin", name)], {
      KUBECONFIG: this.#cluster.kubeconfig,
      SYSTEM_NAMESPACE,
      POD_NAME: name,
      PROFILING_PORT: String(await freePort()),
      ...environment,
    });
    void program.exited.then(({ cause }) => this.#onCrash(new Error(cause)));
    return program;
  }
}
