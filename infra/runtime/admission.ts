import { type AdmissionFunction, answerReview, STAGES } from "../../shared/reconcile/admission.ts";
import type { Cluster } from "../../shared/reconcile/pass.ts";
import { messageOf, UnusableMessage } from "../../shared/util/errors.ts";
import type { Log } from "../../shared/util/log.ts";
import type { Handler } from "../platform/http/handler.ts";

/** Answers a request whose path ends in `/CLUSTER/STAGE`. Never rejects. */
export function admissionHandler(
  admission: AdmissionFunction,
  clusters: ReadonlyMap<string, Cluster>,
  log: Log,
): Handler {
  return async (path, body) => {
    const [clusterName = "", stageName] = path.split("/").slice(-2);
    const [cluster, stage] = [clusters.get(clusterName), STAGES.find((name) => name === stageName)];
    if (!cluster || !stage)
      return { status: 404, body: { error: "The path must be /CLUSTER/defaulting or /CLUSTER/validation." } };
    try {
      return { status: 200, body: await answerReview(admission, cluster.api, stage, body, cluster.profile) };
    } catch (error) {
      log.warn({ cluster: clusterName, function: "admission" }, messageOf(error));
      return { status: error instanceof UnusableMessage ? 400 : 503, body: { error: messageOf(error) } };
    }
  };
}
