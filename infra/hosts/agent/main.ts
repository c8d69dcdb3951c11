import { podAutoscaler } from "../../../functions/pod-autoscaler/reconciler.ts";
import { serverlessService } from "../../../functions/serverless-service/reconciler.ts";
import { defineSweep } from "../../../functions/sweep/function.ts";
import { messageOf } from "../../../shared/util/errors.ts";
import { connect } from "../../kubernetes/kubeconfig.ts";
import { readJsonVariable } from "../../platform/json-variable.ts";
import { createLog } from "../../platform/log.ts";
import { runAgent } from "./agent.ts";
import { agentSettings } from "./settings.ts";

const stopping = new AbortController();
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => stopping.abort());

try {
  const settings = readJsonVariable("KNAP_AGENT", agentSettings);
  const parts = {
    settings,
    api: connect(),
    functions: { "pod-autoscaler": podAutoscaler, "serverless-service": serverlessService, sweep: defineSweep({}) },
    ip: process.env.KNAP_POD_IP,
    log: createLog(undefined, settings.project).child({ cluster: settings.cluster }),
  };
  await runAgent(parts, stopping.signal);
  process.exit(0);
} catch (error) {
  console.error(`knap: ${messageOf(error)}`);
  process.exit(1);
}
