import { admission } from "../../functions/admission/function.ts";
import { MemoryCluster } from "../../infra/fakes/memory/cluster.ts";
import { ConfigMap } from "../../shared/api/kubernetes.ts";
import { answerReview } from "../../shared/reconcile/admission.ts";

export const IMAGE = "example.com/app:1";

export function manifest(kind, spec, metadata = {}) {
  return { apiVersion: "serving.knative.dev/v1", kind, metadata: { namespace: "ns", name: "app", ...metadata }, spec };
}

/** A Service whose template's spec is `pod`, with one plain container unless `pod` has its own. */
export function service(pod = {}, { template = undefined, traffic = undefined, metadata = {} } = {}) {
  const spec = { containers: [{ image: IMAGE }], ...pod };
  return manifest("Service", { template: { metadata: template, spec }, traffic }, metadata);
}

export function withContainer(container, pod = {}) {
  return service({ containers: [{ image: IMAGE, ...container }], ...pod });
}

export function reviewOf(object, oldObject = null, username = "alice", more = {}) {
  const { apiVersion, kind, metadata } = object ?? oldObject;
  const group = apiVersion.includes("/") ? apiVersion.split("/")[0] : "";
  const operation = !object ? "DELETE" : oldObject ? "UPDATE" : "CREATE";
  const request = { uid: "review-1", kind: { group, version: "v1", kind }, namespace: metadata.namespace, operation };
  const body = { ...request, userInfo: { username }, object, oldObject, ...more };
  return JSON.parse(JSON.stringify({ apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", request: body }));
}

/** Takes an object through both stages as the API server does. Gives it as it would be stored, or the refusal. */
export async function submit(
  object,
  { old = null, user = "alice", config = {}, api = new MemoryCluster(), request = {}, profile = undefined } = {},
) {
  for (const [name, data] of Object.entries(config)) {
    api.seed(ConfigMap, { metadata: { namespace: "knative-serving", name }, data });
  }
  const stored = JSON.parse(JSON.stringify(object));
  const patch = [];
  let warnings: string[] | undefined;
  for (const stage of ["defaulting", "validation"]) {
    const { response } = await answerReview(admission, api, stage, reviewOf(stored, old, user, request), profile);
    warnings = response.warnings;
    if (!response.allowed) return { refusal: response.status.message };
    for (const operation of response.patch ? JSON.parse(Buffer.from(response.patch, "base64").toString()) : []) {
      apply(stored, operation);
      patch.push(operation);
    }
  }
  return { stored, patch, warnings };
}

/** What `submit` would store. A refusal fails the test. */
export async function accepted(object, options = {}) {
  const { stored, refusal } = await submit(object, options);
  if (refusal) throw new Error(`refused: ${refusal}`);
  return stored;
}

/** As strict as RFC 6902: a parent must exist, and so must whatever is removed. */
function apply(document, { op, path, value }) {
  const steps = path
    .split("/")
    .slice(1)
    .map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
  const last = steps.pop();
  const parent = steps.reduce((node, step) => node[step], document);
  if (op === "add") parent[last] = value;
  else if (op === "remove" && last in parent) delete parent[last];
  else throw new Error(`cannot ${op} ${path}`);
}
