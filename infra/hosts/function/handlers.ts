import { dispatch } from "../../../shared/reconcile/dispatch.ts";
import type { Log } from "../../../shared/util/log.ts";
import { GoogleApi } from "../../google/api.ts";
import { GoogleQueue } from "../../google/queue.ts";
import type { Handler } from "../../platform/http/handler.ts";
import { readJsonVariable } from "../../platform/json-variable.ts";
import { createLog } from "../../platform/log.ts";
import { admissionHandler } from "../../runtime/admission.ts";
import type { Catalog } from "../../runtime/catalog.ts";
import { Reply, receive } from "../../runtime/queue/push.ts";
import { clustersFromEnvironment } from "../environment.ts";
import { clustersOf, deployment as deploymentSchema } from "./deployment.ts";
import { cloudHandlers } from "./google.ts";

/** Each function by name: on Google's queues if Terraform deployed it, and otherwise for one cluster and `knap run`. */
export function handlersFromEnvironment(catalog: Catalog): Record<string, Handler> {
  if (!process.env.KNAP_DEPLOYMENT) return localHandlers(catalog, createLog());
  const deployment = readJsonVariable("KNAP_DEPLOYMENT", deploymentSchema);
  const google = new GoogleApi(deployment.project);
  return cloudHandlers(catalog, deployment, {
    clusters: clustersOf(deployment, google),
    queue: new GoogleQueue(google, deployment),
    log: createLog(undefined, deployment.project),
  });
}

function localHandlers({ functions, admission }: Catalog, log: Log): Record<string, Handler> {
  const clusters = clustersFromEnvironment();
  const queued = Object.values(functions).map((target): [string, Handler] => [
    target.name,
    async (_path, body) => {
      const reply = new Reply();
      const host = { clusters, queue: reply, log, now: Date.now, random: Math.random };
      await receive(body, host, (payload) => dispatch(host, target, payload));
      return { status: 200, body: reply };
    },
  ]);
  return { ...Object.fromEntries(queued), admission: admissionHandler(admission, clusters, log) };
}
