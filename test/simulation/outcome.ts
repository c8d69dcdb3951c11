// Compares where a run ended with where a run without faults ends that asks for the same things.
import { isReady } from "../../shared/api/conditions.ts";
import { HTTPRoute } from "../../shared/api/gateway.ts";
import { Ingress, PodAutoscaler, ServerlessService } from "../../shared/api/internal.ts";
import {
  CoreService,
  Deployment,
  EndpointSlice,
  Endpoints,
  HorizontalPodAutoscaler,
} from "../../shared/api/kubernetes.ts";
import { ANNOTATION, isControlledBy, LABEL } from "../../shared/api/metadata.ts";
import { Configuration, Revision, Route, Service } from "../../shared/api/serving.ts";
import { TRAFFIC_HISTORY } from "../../shared/api/traffic-history.ts";
import { WRITE_HISTORY } from "../../shared/reconcile/write-history.ts";
import { generationOf, routingState } from "../../shared/serving/revisions.ts";
import { AUTOSCALING_PREFIX } from "../../shared/serving/scale.ts";
import { differences, omitKeys, shortHash, unlessEmpty } from "../../shared/util/json.ts";
import { NAMESPACE } from "../support/objects.ts";
import { FOREIGN, imageOf, versionOf } from "./invariants.ts";
import { titleOf, Violation } from "./trace.ts";
import { User, works } from "./user.ts";
import { World } from "./world.ts";

const RULE = "ends as a clean run does";
const COMPARED = [
  ...[Service, Configuration, Revision, Route, Ingress, HTTPRoute, PodAutoscaler, ServerlessService],
  ...[Deployment, HorizontalPodAutoscaler, CoreService, Endpoints, EndpointSlice],
];

/** Hashes of requests with the outcomes that clean runs gave them. Many runs end with the same request. */
const confirmed = new Set<string>();

/** The Revisions that a Service's outcome depends on. One that is missing is undefined. */
function revisionsInUse(world: World, service: Service) {
  const { cluster, invariants } = world;
  const configuration = cluster.peek(Configuration, NAMESPACE, service.metadata.name);
  const named = (name) => cluster.peek(Revision, NAMESPACE, name);
  const newestOf = (revisions) =>
    revisions
      .filter((revision) => configuration && isControlledBy(revision, configuration))
      .sort((a, b) => generationOf(b) - generationOf(a))[0];
  const lastGood = newestOf(invariants.everReady);
  return {
    pinned: (service.spec.traffic ?? []).flatMap(({ revisionName }) => (revisionName ? [named(revisionName)] : [])),
    latest: newestOf(cluster.peekAll(Revision)),
    lastGood: lastGood && named(lastGood.metadata.name),
    hasServed: Boolean(lastGood ?? cluster.peek(Service, NAMESPACE, service.metadata.name).status?.traffic),
  };
}

/**
 * A Service that asks for the impossible keeps its last good routing, which depends on its history. So its user
 * mends it first. Gives whether there was anything to mend.
 */
export async function mendDeadEnds(world: World, user: User): Promise<boolean> {
  let mended = await user.evictSquatters();
  // Without an activator, a Revision keeps the pods that it had.
  if (user.activators === 0) {
    await user.perform({ type: "activators", count: 1, service: "" });
    mended = true;
  }
  for (const service of world.cluster.peekAll(Service)) {
    const { name } = service.metadata;
    const { pinned, lastGood, hasServed } = revisionsInUse(world, service);
    const hasIngress = world.cluster.peek(Ingress, NAMESPACE, name) !== undefined;
    const mends = [
      pinned.some((revision) => !revision || !works(imageOf(revision))) && { type: "follow latest" },
      !works(imageOf(service)) && !lastGood && (hasServed || hasIngress) && { type: "deploy" },
    ].filter(Boolean);
    for (const mend of mends) await user.perform({ ...mend, service: name, image: "good", scaling: "default" });
    mended ||= mends.length > 0;
  }
  return mended;
}

export async function expectCleanOutcome(world: World, user: User): Promise<void> {
  const services = world.cluster.peekAll(Service);
  for (const object of objectsIn(world)) {
    if (!services.some(({ metadata }) => metadata.name === serviceOf(object)))
      throw new Violation(RULE, `${titleOf(object)} is left over`, titleOf(object));
  }
  for (const service of services) {
    const { pinned, latest, lastGood } = revisionsInUse(world, service);
    if (!latest || imageOf(latest) !== imageOf(service))
      throw new Violation(RULE, `${imageOf(service)} has no Revision`, "Configuration ");
    const used = [...new Set([...pinned, lastGood ?? latest, latest])].sort(
      (a, b) => generationOf(a) - generationOf(b),
    );
    expectRetired(world, user, service, used);

    const renumber = renumbering(service, used);
    const request = renumber(requestOf(world, user, service, used));
    const actual = renumber(portraitOf(world, service, used));
    if (confirmed.has(shortHash([request, actual]))) continue;
    const clean = await cleanOutcome(request);
    confirmed.add(shortHash([request, clean]));
    if (actual === clean) continue;
    const names = used.map(({ metadata }) => metadata.name).join(", ");
    expectAlike(JSON.parse(actual), JSON.parse(clean), ` (with ${names} numbered from 1)`);
  }
}

/** Compares two sets of portraits, each by its object's title. */
export function expectAlike(actual: object, clean: object, remark = ""): void {
  for (const { path, value } of differences(clean, actual)) {
    const expected = path.reduce((node, step) => node?.[step], clean);
    const shown = [value, expected].map((side) => JSON.stringify(side)?.slice(0, 600));
    throw new Violation(
      RULE,
      `${path.join(" > ")} is ${shown[0]}, not ${shown[1]}${remark}`,
      `${path[0].split(" ")[0]} `,
    );
  }
}

/** Which other Revisions exist depends on timing, but none may be routed or have a pod. */
function expectRetired(world: World, user: User, service: Service, used: Revision[]): void {
  for (const revision of world.cluster.peekAll(Revision)) {
    if (serviceOf(revision) !== service.metadata.name || used.includes(revision)) continue;
    const { name } = revision.metadata;
    // One that was replaced before it could start is put aside, until a Route names it.
    const wasReady = world.invariants.everReady.some(({ metadata }) => metadata.uid === revision.metadata.uid);
    const trouble =
      (user.configEdits.has("collect at once") && "was not collected") ||
      (routingState(revision) !== "reserve" && "is still marked as routed") ||
      (world.cluster.peek(Deployment, NAMESPACE, `${name}-deployment`)?.spec.replicas && "still has pods") ||
      (wasReady && !isReady(revision) && "is no longer ready");
    if (trouble) throw new Violation(RULE, `the unused Revision ${name} ${trouble}`, name);
  }
}

/** All that a Service's final state may depend on. */
function requestOf(world: World, user: User, { metadata, spec }: Service, used: Revision[]) {
  return {
    setting: world.setting,
    activators: user.activators,
    configEdits: [...user.configEdits].sort(),
    name: metadata.name,
    hidden: Boolean(metadata.labels?.[LABEL.visibility]),
    load: world.setting === "activator" ? world.meter.loadOf(metadata.name) : 0,
    templates: used.map((revision) => [
      imageOf(revision),
      unlessEmpty(omitKeys(revision.metadata.annotations, (key) => !key.startsWith(AUTOSCALING_PREFIX))),
    ]),
    traffic: spec.traffic ?? null,
  };
}

/** Prints a value with Revisions and images numbered as they would be had only the `used` ones been deployed. */
function renumbering({ metadata }: Service, used: Revision[]): (value: object) => string {
  const [names, versions] = [used.map((revision) => revision.metadata.name), used.map(versionOf)];
  return (value) =>
    JSON.stringify(value)
      .replaceAll(/[a-z]+-\d{5}/g, (name) => `${metadata.name}-0000${names.indexOf(name) + 1}`)
      .replaceAll(/:v(\d+)/g, (_tag, version) => `:v${versions.indexOf(Number(version)) + 1}`);
}

/** One step at a time, in order, on a new cluster. */
async function cleanOutcome(request: string): Promise<string> {
  const { setting, activators, configEdits, name, hidden, load, templates, traffic } = JSON.parse(request);
  const world = new World(setting);
  const user = new User(world);
  await user.moveIn();
  await user.setActivators(activators);
  world.meter.setLoad(name, load);
  for (const edit of configEdits) if (edit !== "collect at once") await user.configure(edit);
  const deploy = async (image: string, annotations?: object): Promise<string> => {
    await user.deploy(name, image, annotations);
    await user.setPrivate(name, hidden);
    await world.settle();
    return world.cluster.peek(Configuration, NAMESPACE, name).status.latestCreatedRevisionName;
  };
  const [wanted, spacers]: string[][] = [[], []];
  for (const [index, [image, annotations]] of templates.entries()) {
    // Two Revisions may have one template, but only with another between them.
    if (image === templates[index - 1]?.[0]) spacers.push(await deploy(image, { ...annotations, "example.com/x": "" }));
    wanted.push(await deploy(image, annotations ?? undefined));
  }
  const asDeployed = (_name: string, number: string): string => wanted[Number(number) - 1];
  await user.route(name, JSON.parse(JSON.stringify(traffic).replaceAll(/[a-z]+-(\d{5})/g, asDeployed)));
  if (configEdits.includes("collect at once")) await user.configure("collect at once");
  await world.settle();

  const service = world.cluster.peek(Service, NAMESPACE, name);
  const used = world.cluster.peekAll(Revision).filter(({ metadata }) => !spacers.includes(metadata.name));
  const portrait = portraitOf(world, service, used);
  return spacers.length > 0 ? renumbering(service, used)(portrait) : JSON.stringify(portrait);
}

/** A Service's objects whole, but for times, UIDs, versions, hashes and the addresses of pods. */
function portraitOf(world: World, { metadata: { name } }: Service, used: Revision[]): object {
  const wanted = [undefined, ...used.map(({ metadata }) => metadata.name)];
  const revisionOf = ({ kind, metadata }) => (kind === "Revision" ? metadata.name : metadata.labels?.[LABEL.revision]);
  // A probe's hash counts only for whether it is that of its Ingress as it is now.
  const probeHashes = objectsIn(world)
    .filter(({ kind }) => kind === "Ingress")
    .map(({ metadata }) => shortHash([metadata.uid, metadata.generation]));
  const ifCurrent = (hash: string): string => (probeHashes.includes(hash) ? "current" : hash);
  // Which of knap's activators an idle Revision lists depends on its history, so an invariant judges that.
  const anyActivator = (text: string): string =>
    world.setting === "activator"
      ? text.replaceAll(/(,?\{"addresses":\["198\.19\.0\.\d+"\].*?\}\})+/g, '"activators"')
      : text;
  const portrait = (object): object =>
    essenceOf(object, (text) => anyActivator(text).replace(/\b[0-9a-f]{16}\b/g, ifCurrent));
  const objects = objectsIn(world).filter((each) => serviceOf(each) === name && wanted.includes(revisionOf(each)));
  return Object.fromEntries(objects.map((object) => [titleOf(object), portrait(object)]));
}

/** An object without what differs from run to run. `blur` takes more out of its text. */
export function essenceOf(object, blur: (text: string) => string): object {
  const { labels, annotations, finalizers, deletionTimestamp, generation, ownerReferences } = object.metadata;
  const { observedGeneration = generation, ...status } = object.status ?? {};
  const text = JSON.stringify({
    ...object,
    metadata: { labels, annotations, finalizers, deletionTimestamp, ownerReferences },
    status: { ...status, behind: generation - observedGeneration },
  });
  return JSON.parse(blur(text.replaceAll(INCIDENTAL, "*")), withoutCounters);
}

/** The last is in the account of a failure, which says how many pods were wanted at the time. */
const INCIDENTAL = /uid-\d+|198\.18\.\d+\.\d+|\d{4}-[\d-]+T[\d:]+Z|of \d+ pods/g;
const COUNTERS = new Set([
  ANNOTATION.applied,
  WRITE_HISTORY,
  TRAFFIC_HISTORY,
  LABEL.configurationGeneration,
  "observedGeneration",
]);
const withoutCounters = (key: string, value: unknown): unknown => (COUNTERS.has(key) ? undefined : value);

function objectsIn({ cluster }: World) {
  const objects = COMPARED.flatMap((kind) => cluster.peekAll(kind));
  return objects.filter(({ metadata }) => metadata.namespace === NAMESPACE && !metadata.labels?.[FOREIGN]);
}

function serviceOf({ apiVersion, kind, metadata }): string | undefined {
  return apiVersion === Service.apiVersion && kind === Service.kind ? metadata.name : metadata.labels?.[LABEL.service];
}
