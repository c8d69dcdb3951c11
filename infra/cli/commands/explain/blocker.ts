// Finds the one object that blocks a Service, by following the order in which its objects come to be.
import { conditionOf, currentReadiness, isObserved, isReady } from "../../../../shared/api/conditions.ts";
import { acceptanceOf } from "../../../../shared/api/gateway.ts";
import { ANNOTATION, controllerOf, LABEL } from "../../../../shared/api/metadata.ts";
import { SYSTEM_NAMESPACE } from "../../../../shared/api/names.ts";
import { type KnativeResource, type Resource, resourceName } from "../../../../shared/api/schema.ts";
import { Revision } from "../../../../shared/api/serving.ts";
import { looksRestored, revisionNumber } from "../../../../shared/serving/restore.ts";
import { generationOf, revisionNameFor } from "../../../../shared/serving/revisions.ts";
import { withDetail } from "./advice.ts";
import type { Family, Stranger, Workload } from "./family.ts";
import type { Finding } from "./finding.ts";
import { nearNames } from "./near-names.ts";
import { findInPods } from "./pods.ts";
import type { LenientReader } from "./reader.ts";
import { findInTraces } from "./traces.ts";
import { referenceTo, titleOf } from "./tree.ts";

const REVISIONS_OFFERED = 5;

export async function findBlocker(reader: LenientReader, family: Family, now: number): Promise<Finding> {
  const { service, configuration, route, ingress } = family;
  const first = deleting(service) ?? unseen(service) ?? nameTaken(family, service) ?? unseen(configuration);
  if (first) return first;

  const findings = [nameTaken(family, configuration), await findInTraffic(reader, family)];
  for (const workload of neededWorkloads(family).filter(({ revision }) => !isReady(revision)))
    findings.push(await findInWorkload(reader, family, workload, now));
  findings.push(reported(configuration), unseen(route), nameTaken(family, route, ingress), findInGateway(family));
  findings.push(
    ingress && !ingress.status?.conditions ? unclaimedIngress(ingress) : undefined,
    reported(ingress, route),
  );
  const found = findings.filter((finding) => finding !== undefined);
  // What an owner merely reports is an echo of its children's trouble, if they have any.
  const own = found.filter(({ problem }) => problem !== "Other");
  return (
    own.find(({ usual }) => !usual) ?? own[0] ?? found.find(({ usual }) => !usual) ?? found[0] ?? reportOf(service)
  );
}

/** The newest Revision, and those that traffic is pinned to. */
function neededWorkloads({ service, configuration, workloads }: Family): Workload[] {
  const latest = (configuration ?? service).status?.latestCreatedRevisionName;
  const made = workloads.find(({ revision }) => revision.metadata.name === latest)?.revision;
  // A Configuration that is stuck on something else, such as a build, has yet to make the Revision that counts.
  const superseded = configuration && made && generationOf(made) < revisionNumber(configuration);
  const newest = [configuration && revisionNameFor(configuration), superseded ? undefined : latest];
  const pinned = (service.spec?.traffic ?? []).map(({ revisionName }) => revisionName);
  const names = new Set([...newest, ...pinned]);
  return [...names].flatMap((name) => workloads.find(({ revision }) => revision.metadata.name === name) ?? []);
}

async function findInWorkload(
  reader: LenientReader,
  family: Family,
  workload: Workload,
  now: number,
): Promise<Finding> {
  const { revision, autoscaler, address } = workload;
  const present = nameTaken(family, revision, autoscaler, address) ?? (await findInPods(reader, workload, now));
  if (present && present.problem !== "Starting") return present;
  if (conditionOf(revision)?.status !== "False")
    return present ?? unseen(revision) ?? unseen(autoscaler) ?? reportOf(revision);

  const again = family.configuration?.metadata.annotations?.[ANNOTATION.applied]
    ? `To try the same template again: knap retry ${family.service.metadata.name} -n ${reader.namespace}`
    : "To try the same template again, deploy a new Revision: a change to any annotation of the template makes one.";
  const account = (await findInTraces(reader, revision)) ?? reportOf(revision);
  return { ...account, blocker: referenceTo(revision), next: `${account.next} ${again}` };
}

async function findInTraffic(
  reader: LenientReader,
  { service, configuration, route, workloads }: Family,
): Promise<Finding | undefined> {
  const coming = [service.spec?.template?.metadata?.name, configuration && revisionNameFor(configuration)];
  const missing = (service.spec?.traffic ?? [])
    .map(({ revisionName }) => revisionName)
    .find(
      (name) => name && !coming.includes(name) && !workloads.some(({ revision }) => revision.metadata.name === name),
    );
  if (!missing || !reader.sees(Revision)) return undefined;

  const [other, revisions] = await Promise.all([
    reader.get(Revision, missing),
    reader.list(Revision, { [LABEL.service]: service.metadata.name }),
  ]);
  const names = revisions
    .map(({ metadata }) => metadata.name)
    .sort()
    .reverse();
  const offered = [...new Set([...nearNames(missing, names), ...names])].slice(0, REVISIONS_OFFERED);
  return {
    problem: "TrafficTargetMissing",
    blocker: referenceTo(route ?? service),
    cause: `spec.traffic names Revision "${missing}", which ${other ? "is not one of this Service's" : "does not exist"}.`,
    next: `Use latestRevision: true${offered.length > 0 ? `, or name one that it has: ${offered.join(", ")}` : ""}.`,
  };
}

function findInGateway({ httpRoutes }: Family): Finding | undefined {
  const answers = httpRoutes.map((route) => ({ route, ...acceptanceOf(route) }));
  const answer = answers.find(({ status }) => status === "False") ?? answers.find(({ status }) => status !== "True");
  if (!answer) return undefined;
  const { route, status, reason, message = "" } = answer;
  const { name, namespace = route.metadata.namespace } = route.spec?.parentRefs?.[0] ?? {};
  const look = `kubectl describe gateway ${name} -n ${namespace}`;
  const found = { blocker: referenceTo(route), cause: message };
  if (status !== "False")
    return {
      ...found,
      problem: "GatewayPending",
      next: `Check that the Gateway exists and its controller runs: ${look}`,
      usual: true,
    };
  const fix =
    reason === "NotAllowedByListeners"
      ? `Let a listener's allowedRoutes admit the namespace "${route.metadata.namespace}"`
      : reason === "NoMatchingListenerHostname"
        ? "Give the Gateway a listener for this host, or change config-domain"
        : "Check the Gateway's listeners, and that config-gateway names the right one";
  return { ...found, problem: "GatewayRefused", next: `${fix}: ${look}` };
}

function unclaimedIngress(ingress: Resource): Finding {
  const wanted = ingress.metadata.annotations?.[ANNOTATION.ingressClass];
  return {
    problem: "NoController",
    blocker: referenceTo(ingress),
    cause: `No controller has taken up the Ingress, whose class is "${wanted ?? ""}".`,
    next: "Run the network layer for that class, or correct ingress-class in config-network.",
    usual: true,
  };
}

function nameTaken({ strangers }: Family, ...claimants: (Resource | undefined)[]): Finding | undefined {
  const stranger = strangers.find(({ claimant }) => claimants.includes(claimant));
  return stranger && { problem: "NameTaken", blocker: referenceTo(stranger.object), ...accountOfStranger(stranger) };
}

function accountOfStranger({ kind, object, claimant }: Stranger): Pick<Finding, "cause" | "next" | "usual"> {
  const { name, namespace, labels, deletionTimestamp, ownerReferences } = object.metadata;
  const owner = controllerOf(object) ?? ownerReferences?.[0];
  const taken = `${titleOf(referenceTo(claimant))} needs the name "${name}", but a ${titleOf({ ...referenceTo(object), name: "" }).trim()} of that name exists`;
  const adopt = `If it was restored from a backup, run: knap adopt -n ${namespace}`;
  if (deletionTimestamp)
    return { cause: `${taken} and is being deleted.`, next: "Wait. If it stays, look at its finalizers.", usual: true };
  if (
    owner &&
    owner.kind === claimant.kind &&
    owner.name === claimant.metadata.name &&
    owner.apiVersion === claimant.apiVersion
  )
    return {
      cause: `${taken}, left by an earlier ${owner.kind} "${owner.name}".`,
      next: `Wait for Kubernetes to remove it. ${adopt}`,
      usual: true,
    };
  const manager = labels?.["app.kubernetes.io/managed-by"];
  const whose = owner
    ? `belongs to ${owner.kind} "${owner.name}"`
    : `has no owner${manager ? ` (it is managed by ${manager})` : ""}`;
  const remove = `Choose another name, or if nothing needs it: kubectl delete ${resourceName(kind)} ${name} -n ${namespace}`;
  return { cause: `${taken} and ${whose}.`, next: looksRestored(object) ? adopt : remove };
}

function deleting(service: Resource): Finding | undefined {
  const { deletionTimestamp, finalizers = [] } = service.metadata;
  if (!deletionTimestamp) return undefined;
  const next = `Wait for its finalizers (${finalizers.join(", ")}), and then create it again.`;
  return { problem: "Deleting", blocker: referenceTo(service), cause: "It is being deleted.", next };
}

function unseen(object: KnativeResource | undefined): Finding | undefined {
  if (!object || isObserved(object)) return undefined;
  const seen = object.status?.observedGeneration;
  // A controller that failed before it could record the generation has still been here.
  if (seen === undefined && conditionOf(object)?.message) return reportOf(object);
  return {
    problem: "NoController",
    blocker: referenceTo(object),
    cause:
      seen === undefined
        ? "It has no status: no controller has looked at it yet."
        : `No controller has looked at its latest change yet: it is at generation ${object.metadata.generation}, and its status at ${seen}.`,
    next: `If this lasts more than a few seconds, the controller is not running. For knap, run: knap doctor. For Knative's own: kubectl get pods -n ${SYSTEM_NAMESPACE}`,
    usual: true,
  };
}

/** The first of these that gives an account of not being Ready. */
function reported(...objects: (KnativeResource | undefined)[]): Finding | undefined {
  const telling = objects.find((object) => object && !isReady(object) && currentReadiness(object)?.message);
  return telling && reportOf(telling);
}

function reportOf(object: KnativeResource): Finding {
  const { status, reason, message } = conditionOf(object) ?? {};
  const { name, namespace } = object.metadata;
  const look = `kubectl describe ${object.kind?.toLowerCase()}.${object.apiVersion?.split("/")[0]} ${name} -n ${namespace}`;
  return {
    problem: "Other",
    blocker: referenceTo(object),
    cause: withDetail(reason ? `It reports ${reason}` : "It is not Ready yet", message),
    next: `See its conditions and Events (${look}).`,
    usual: status !== "False",
  };
}
