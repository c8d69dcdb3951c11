import type { Log } from "../shared/log.ts";
import { dispatch } from "../shared/queue/dispatch.ts";
import type { Catalog } from "./catalog.ts";
import { clustersOf, deployment as deploymentSchema } from "./cloud/deployment.ts";
import { cloudHandlers } from "./cloud/handlers.ts";
import { clustersFromEnvironment } from "./environment.ts";
import { GoogleApi } from "./google/api.ts";
import { admissionHandler } from "./http/admission.ts";
import type { Handler } from "./http/handler.ts";
import { readJsonVariable } from "./json-variable.ts";
import { createLog } from "./log.ts";
import { GoogleQueue } from "./queue/google.ts";
import { Reply, receive } from "./queue/push.ts";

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
