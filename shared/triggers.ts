import { Certificate, ClusterDomainClaim, DomainMapping } from "./api/domains.ts";
import { HTTPRoute } from "./api/gateway.ts";
import { Ingress, PodAutoscaler, ServerlessService } from "./api/internal.ts";
import { VirtualService } from "./api/istio.ts";
import { KNATIVE_CONTROLLER } from "./api/knative.ts";
import { ConfigMap, CoreService, Deployment, Endpoints, HorizontalPodAutoscaler, Pod } from "./api/kubernetes.ts";
import { ANNOTATION, controllerOf, LABEL, routesOf } from "./api/metadata.ts";
import { ACTIVATOR_SERVICE, SYSTEM_NAMESPACE } from "./api/names.ts";
import { isKind, type Kind, type Resource } from "./api/schema.ts";
import { Configuration, Revision, Route, Service } from "./api/serving.ts";
import { omitKeys } from "./json.ts";
import {
  CONFIG_KEY,
  type Key,
  keyText,
  RECONCILERS,
  type ReconcilerName,
  type SweepScope,
  sweepKey,
} from "./queue/keys.ts";
import { objectName } from "./queue/message.ts";
import { CONFIG_MAP_NAMES } from "./settings/settings.ts";
import { SNAPSHOT_NAME } from "./settings/snapshot.ts";

/** Maps an object to the keys that care about it. It sees metadata only, so no watch needs more. */
type Mapper = (object: Resource) => Key[];

/** Who is woken when objects of one kind change. */
export interface Trigger {
  kind: Kind;
  /** Only this namespace matters. */
  namespace?: string;
  /** Only objects with this label matter. */
  label?: string;
  /** A cluster may well lack the CRD. */
  optional?: boolean;
  /** Applied to both the old and the new version, so that a removed label still wakes whoever relied on it. */
  always: Mapper[];
  /** For any change that may be more than one of status. */
  respecified?: Mapper[];
  created?: Mapper[];
  deleted?: Mapper[];
  /** This function hears of progress from another kind too, and needs these changes only when something is wrong. */
  secondHandFor?: ReconcilerName;
  /** The objects of this kind that these sweeps look for. A namespace that has none need not be swept. */
  audience?: { of: SweepScope[]; includes(object: Resource): boolean };
}

/** Anyone may write a label or an annotation, and text that names no object would make a malformed message. */
function keyBeside({ metadata }: Resource, kind: ReconcilerName, name = ""): Key[] {
  return objectName.safeParse(name).success ? [{ kind, namespace: metadata.namespace ?? "", name }] : [];
}

const itself =
  (kind: ReconcilerName): Mapper =>
  (object) =>
    keyBeside(object, kind, object.metadata.name);

const namedByLabel =
  (label: string, kind: ReconcilerName): Mapper =>
  (object) =>
    keyBeside(object, kind, object.metadata.labels?.[label]);

const itsOwner: Mapper = (object) => {
  const owner = controllerOf(object);
  return RECONCILERS.flatMap(([name, kind]) =>
    owner && isKind(kind, owner) ? keyBeside(object, name, owner.name) : [],
  );
};

const itsRoutes: Mapper = (object) => routesOf(object).flatMap((route) => keyBeside(object, "route", route));

// Nothing on a new target or a foreign object says who is waiting for it, so a sweep of the namespace finds out.
const routesThatMissATarget: Mapper = ({ metadata }) => [sweepKey("target-created", metadata.namespace)];
const whoeverWasRefusedItsName: Mapper = ({ metadata }) => [sweepKey("name-freed", metadata.namespace)];

// A Service's Route leads only to that Service's own objects, unless the Service has let go of it.
const isManual = ({ metadata }: Resource): boolean => metadata.annotations?.[ANNOTATION.manual] === "true";
const itsServicesRoute = namedByLabel(LABEL.service, "route");
const itsRouteIfManual: Mapper = (object) => (isManual(object) ? itself("route")(object) : []);

// A DomainMapping names its target, and a claim its namespace, in a spec, which no watch sees.
const mappingsThatMissATarget: Mapper = ({ metadata }) => [sweepKey("address-created", metadata.namespace)];
const mappingsThatHaveATarget: Mapper = ({ metadata }) => [sweepKey("address-deleted", metadata.namespace)];
const mappingsThatCopyIt: Mapper = (ingress) =>
  isKind(Route, controllerOf(ingress) ?? {}) ? [sweepKey("routing-changed", ingress.metadata.namespace)] : [];
const mappingsOfItsDomain: Mapper = () => [sweepKey("claim-changed")];

const usersOfAWildcard: Mapper = ({ metadata }) =>
  metadata.labels?.[LABEL.wildcard] ? [sweepKey("wildcard-changed", metadata.namespace)] : [];

const usersOfTheActivator: Mapper = ({ metadata }) =>
  metadata.namespace === SYSTEM_NAMESPACE && metadata.name === ACTIVATOR_SERVICE ? [sweepKey("activator-changed")] : [];

// A selector cannot change, so only the Deployment's coming and going matter.
const userOfItsSelector = namedByLabel(LABEL.revision, "serverless-service");

const knativeItself: Mapper = ({ metadata }) =>
  metadata.namespace === SYSTEM_NAMESPACE && metadata.name === KNATIVE_CONTROLLER ? [CONFIG_KEY] : [];

const settings: Mapper = ({ metadata }) => {
  if (metadata.name === SNAPSHOT_NAME) return [CONFIG_KEY, sweepKey("settings-changed")];
  return CONFIG_MAP_NAMES.includes(metadata.name) ? [CONFIG_KEY] : [];
};

const child = (kind: Kind, ...always: Mapper[]): Trigger => ({
  kind,
  always: [...always, itsOwner],
  deleted: [whoeverWasRefusedItsName],
});

/** A DomainMapping may refer to objects of this kind. */
const mappable = (trigger: Trigger): Trigger => ({
  ...trigger,
  deleted: [...(trigger.deleted ?? []), mappingsThatHaveATarget],
});

export const TRIGGERS: readonly Trigger[] = [
  mappable({
    kind: Service,
    always: [itself("service"), itsRouteIfManual],
    audience: { of: ["target-created"], includes: isManual },
  }),
  { ...child(Configuration, itself("configuration"), itsRoutes), created: [routesThatMissATarget, itsServicesRoute] },
  {
    ...child(Revision, itself("revision"), itsRoutes),
    created: [routesThatMissATarget, itsServicesRoute],
    secondHandFor: "route",
  },
  {
    ...mappable(child(Route, itself("route"))),
    audience: { of: ["target-created"], includes: (route) => !isKind(Service, controllerOf(route) ?? {}) },
  },
  child(PodAutoscaler, itself("pod-autoscaler")),
  child(ServerlessService, itself("serverless-service")),
  {
    ...child(Ingress, itself("ingress"), namedByLabel(LABEL.mappedRoute, "route")),
    respecified: [mappingsThatCopyIt],
  },
  {
    kind: DomainMapping,
    always: [itself("domain-mapping")],
    audience: { of: ["address-created", "address-deleted", "routing-changed"], includes: () => true },
  },
  { kind: ClusterDomainClaim, always: [mappingsOfItsDomain] },
  child(Certificate, usersOfAWildcard),
  { ...child(HTTPRoute), optional: true },
  { ...child(VirtualService), optional: true },
  {
    ...child(Deployment, namedByLabel(LABEL.revision, "pod-autoscaler"), knativeItself),
    created: [userOfItsSelector],
    deleted: [whoeverWasRefusedItsName, userOfItsSelector],
    secondHandFor: "revision",
  },
  child(HorizontalPodAutoscaler),
  {
    kind: Pod,
    label: LABEL.revisionUid,
    always: [namedByLabel(LABEL.revision, "revision")],
    secondHandFor: "revision",
  },
  {
    ...mappable(child(CoreService, namedByLabel(LABEL.serverlessService, "serverless-service"))),
    // Every target of a DomainMapping gets its address from one of these.
    created: [mappingsThatMissATarget],
  },
  child(Endpoints, namedByLabel(LABEL.serverlessService, "serverless-service"), usersOfTheActivator),
  { kind: ConfigMap, namespace: SYSTEM_NAMESPACE, always: [settings] },
];

/** A creation has no `before` and a deletion no `after`. */
export interface Change {
  before?: Resource;
  after?: Resource;
  /** Set where it is known that nothing else has changed. */
  statusOnly?: boolean;
}

const LABELS_READ: string[] = [LABEL.revision, LABEL.serverlessService, LABEL.wildcard, LABEL.mappedRoute];

/** As much of an object's previous version as the table reads. */
export function worthRemembering({ metadata }: Resource): Resource {
  const { name, namespace, uid, resourceVersion } = metadata;
  const labels = omitKeys(metadata.labels, (key) => !LABELS_READ.includes(key));
  const annotations = omitKeys(metadata.annotations, (key) => key !== ANNOTATION.routes);
  const ownerReferences = metadata.ownerReferences?.filter(({ controller }) => controller);
  return { metadata: { name, namespace, uid, resourceVersion, labels, annotations, ownerReferences } };
}

export function keysFor(trigger: Trigger, { before, after, statusOnly }: Change): Key[] {
  const apply = (mappers: Mapper[] | undefined, object: Resource | undefined): Key[] =>
    object && mappers ? mappers.flatMap((mapper) => mapper(object)) : [];
  const keys = [
    ...apply(trigger.always, after),
    ...apply(trigger.always, before),
    ...(statusOnly ? [] : apply(trigger.respecified, after)),
    ...(before ? [] : apply(trigger.created, after)),
    ...(after ? [] : apply(trigger.deleted, before)),
  ];
  return [...new Map(keys.map((key) => [keyText(key), key])).values()];
}
