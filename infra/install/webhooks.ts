import type { V1ValidatingWebhook } from "@kubernetes/client-node";
import { z } from "zod";
import { ConfigMap } from "../../shared/api/kubernetes.ts";
import { SYSTEM_NAMESPACE } from "../../shared/api/names.ts";
import { may, type Permission } from "../../shared/api/permissions.ts";
import { groupOf, type Kind } from "../../shared/api/schema.ts";
import { Route } from "../../shared/api/serving.ts";
import { CONFIG_MAP_NAMES } from "../../shared/config/settings.ts";
import type { ClusterApi } from "../../shared/ports/cluster.ts";
import type { Stage } from "../../shared/reconcile/admission.ts";
import { messageOf, UserError } from "../../shared/util/errors.ts";
import { sameJson } from "../../shared/util/json.ts";
import { type KubernetesClient, pathOf } from "../kubernetes/client.ts";
import { poll } from "../platform/waiting.ts";
import { installManifest } from "./install.ts";
import { type Manifest, MutatingWebhooks, ValidatingWebhooks } from "./kinds.ts";

export const WEBHOOKS_NAME = "knap";
export const REFUSED_BY_KNAP = '"validation.knap.dev" denied the request';
export const NOT_CALLED = "it does not call the webhook";

/** Whoever may write webhooks can change any object, so `knap install` grants these to nobody. */
export const REGISTRATION_PERMISSIONS: Permission[] = [MutatingWebhooks, ValidatingWebhooks].map((kind) =>
  may(kind, "get", "create", "update", "delete"),
);

export interface AdmissionEndpoint {
  /** The stage's name is added to it. */
  url: string;
  /** Absent for a certificate that is publicly signed. */
  certificate?: string;
  /** The control plane's own user names. What it writes was checked when its source was, and must not wait on admission. */
  exempt?: string[];
  kinds: readonly Kind[];
}

export function webhookManifests({ url, certificate, exempt = [], kinds }: AdmissionEndpoint): Manifest[] {
  const byOthers =
    exempt.length > 0
      ? [{ name: "not-by-knap", expression: `!(request.userInfo.username in ${JSON.stringify(exempt)})` }]
      : [];
  const webhook = (name: string, stage: Stage, covered: readonly Kind[], expression: string): V1ValidatingWebhook => ({
    name: `${name}.knap.dev`,
    admissionReviewVersions: ["v1"],
    clientConfig: { url: `${url}/${stage}`, caBundle: certificate && Buffer.from(certificate).toString("base64") },
    rules: covered.map((kind) => ({
      apiGroups: [groupOf(kind)],
      apiVersions: ["*"],
      resources: [kind.plural],
      operations: ["CREATE", "UPDATE"],
    })),
    matchConditions: [{ name: "concerns-knap", expression }, ...byOthers],
    failurePolicy: "Fail",
    sideEffects: "None",
    timeoutSeconds: 10,
  });
  // An outage must not block the removal of a finalizer, nor the repair of a ConfigMap.
  const notBeingDeleted = "oldObject == null || !has(oldObject.metadata.deletionTimestamp)";
  // Nor what the garbage collector does to the owners and finalizers of an object that is to stay.
  const same = (field: string): string =>
    `(has(object.${field}) ? has(oldObject.${field}) && object.${field} == oldObject.${field} : !has(oldObject.${field}))`;
  const unchanged = ["spec", "metadata.labels", "metadata.annotations"].map(same).join(" && ");
  const saysSomething = `oldObject == null || !(has(oldObject.metadata.deletionTimestamp) || ${unchanged})`;
  const settings = {
    ...webhook("settings", "validation", [ConfigMap], `request.name in ${JSON.stringify(CONFIG_MAP_NAMES)}`),
    namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": SYSTEM_NAMESPACE } },
    failurePolicy: "Ignore",
  };
  const isInternal = (kind: Kind): boolean => groupOf(kind).endsWith(".internal.knative.dev");
  // An internal object with an owner is a controller's, such as the autoscaler's, and requests may be waiting for it.
  const handMade = `(${notBeingDeleted}) && !has(object.metadata.ownerReferences)`;
  const [internal, others] = [kinds.filter(isInternal), kinds.filter((kind) => !isInternal(kind))];
  const webhooksFor = (stage: Stage): V1ValidatingWebhook[] => [
    webhook(stage, stage, others, saysSomething),
    { ...webhook(`internal-${stage}`, stage, internal, handMade), failurePolicy: "Ignore" },
  ];
  const metadata = { name: WEBHOOKS_NAME };
  return [
    { kind: MutatingWebhooks, object: { metadata, webhooks: webhooksFor("defaulting") } },
    { kind: ValidatingWebhooks, object: { metadata, webhooks: [...webhooksFor("validation"), settings] } },
  ];
}

/** Resolves once the API server really calls the endpoint. `advice` says what to do if it does not in time. */
export async function registerWebhooks(
  client: KubernetesClient,
  endpoint: AdmissionEndpoint,
  { withinMs, advice }: { withinMs: number; advice: string },
): Promise<void> {
  for (const part of webhookManifests(endpoint)) await installManifest(client, part);
  let answer = "";
  const works = await poll(withinMs, async () => {
    answer = await tryInvalidRoute(client);
    return answer.includes(REFUSED_BY_KNAP);
  });
  if (!works) throw new UserError(`The API server cannot use admission: ${answer}. ${advice}`);
}

/** Removes the registration, unless another process has replaced it with its own. */
export async function unregisterWebhooks(api: ClusterApi, endpoint: AdmissionEndpoint): Promise<void> {
  for (const { kind, object } of webhookManifests(endpoint)) {
    const live = await api.get(kind, undefined, object.metadata.name);
    if (live && sameJson(calleesOf(live), calleesOf(object))) await api.delete(kind, live);
  }
}

/** With their certificates, which tell two processes apart that have had the same address. */
function calleesOf(registration: unknown): unknown {
  return z.object({ webhooks: z.array(z.object({ clientConfig: z.unknown() })) }).safeParse(registration).data;
}

/** What the API server says to a dry run that admission should refuse. */
export function tryInvalidRoute(client: KubernetesClient): Promise<string> {
  const body = {
    apiVersion: Route.apiVersion,
    kind: Route.kind,
    metadata: { generateName: "knap-probe-" },
    spec: { traffic: [] },
  };
  const path = pathOf(Route, SYSTEM_NAMESPACE, [], { dryRun: "All" });
  return client.connection.call({ method: "POST", path, body }).then(() => NOT_CALLED, messageOf);
}
