import { catalog } from "../../functions/catalog.ts";
import { type Runner, startRunner } from "../../infra/cli/commands/run/runner.ts";
import { prepareCluster } from "../../infra/cli/commands/sandbox/clusters.ts";
import { type ControlPlane, startControlPlane } from "../../infra/cli/commands/sandbox/control-plane.ts";
import type { Programs } from "../../infra/cli/commands/sandbox/programs.ts";
import { simulatedGateway } from "../../infra/fakes/simulated/gateway.ts";
import { nodeDuties, simulatedKubelet } from "../../infra/fakes/simulated/kubelet.ts";
import { runSimulators } from "../../infra/fakes/simulated/simulator.ts";
import { KubernetesClient } from "../../infra/kubernetes/client.ts";
import { loadKubeconfig } from "../../infra/kubernetes/kubeconfig.ts";
import { createLog } from "../../infra/platform/log.ts";
import { standalone } from "../../shared/config/profile.ts";
import { type AuditedCall, auditedCalls } from "./audit-log.ts";
import { type FunctionProcesses, startFunctions } from "./function-processes.ts";
import { accountKubeconfig } from "./kubectl.ts";

const log = createLog("error");
const connect = (kubeconfig: string) => new KubernetesClient(loadKubeconfig({ kubeconfig }));

/**
 * knap as a cloud would host it, on a real API server with a simulated kubelet and gateway. Each function has its own
 * process and only the permissions that `knap install` grants. The relay and the queue run here, and push over HTTP.
 */
export class HostedKnap {
  controlPlane: ControlPlane;
  /** An administrator's client. */
  api: KubernetesClient;
  functions: FunctionProcesses;
  runner: Runner;
  #account: string;
  #stopSimulators: () => Promise<void>;

  async start(programs: Programs): Promise<void> {
    this.controlPlane = await startControlPlane(programs, {
      auditLog: true,
      beforeControllers: (kubeconfig) => prepareCluster(connect(kubeconfig), catalog),
    });
    const api = connect(this.controlPlane.kubeconfig);
    this.api = api;
    this.#stopSimulators = runSimulators(api, [simulatedKubelet(api, nodeDuties(api)), simulatedGateway(api)], log);
    this.#account = await accountKubeconfig(programs, this.controlPlane.kubeconfig, "knative-serving", "knap");
    await this.startKnap();
  }

  async startKnap(): Promise<void> {
    this.functions = await startFunctions(this.#account);
    this.runner = await startRunner({
      ...catalog,
      api: this.api,
      cluster: "default",
      profile: standalone,
      remote: this.functions.urls,
      advertise: { address: "127.0.0.1", port: 0 },
      log,
    });
  }

  async stopKnap(): Promise<void> {
    await this.runner?.stop();
    await this.functions?.stop();
  }

  /** The functions' calls so far, as the API server recorded them. */
  async calls(): Promise<AuditedCall[]> {
    const calls = await auditedCalls(this.api, this.controlPlane.auditLog);
    return calls.filter(
      ({ user, userAgent }) => userAgent === "knap" && user.username === "system:serviceaccount:knative-serving:knap",
    );
  }

  async stop(): Promise<void> {
    await this.stopKnap();
    await this.#stopSimulators?.();
    await this.controlPlane?.stop();
  }
}
