import { describe } from "vitest";
import { QUEUED_FUNCTIONS } from "../../../functions/catalog.ts";
import {
  activatorEndpoints,
  DELETING,
  deployment,
  FOREIGN,
  FRESH,
  privateService,
  privateSlices,
  publicEndpoints,
  publicService,
  publicSlices,
  serverlessService,
  sliced,
  subset,
} from "../../support/objects.ts";
import { DENIED, edit, exactly, OUTAGE, table } from "../../support/table.ts";

const rows = (rows) => table(QUEUED_FUNCTIONS["serverless-service"], "ServerlessService app-00001", rows);
const STATUS = "status ServerlessService app-00001";
const [PRIVATE, PUBLIC] = ["CoreService app-00001-private", "CoreService app-00001"];
const [SLICE, SECOND_SLICE] = [1, 2].map((number) => `EndpointSlice app-00001-ipv4-${number}`);

/** The converged objects, each with its patch. Null leaves one out. */
function world(patches = {}) {
  const builders = {
    sks: serverlessService,
    workload: deployment,
    private: privateService,
    public: publicService,
    source: privateSlices,
    published: publicSlices,
    activator: activatorEndpoints,
  };
  return Object.entries(builders).flatMap(([name, build]) => (patches[name] === null ? [] : build(patches[name])));
}
const NEW = { sks: FRESH, private: null, public: null, source: null, published: null };
const NO_PODS = { subsets: null };
const PROXY = { spec: { mode: "Proxy" } };
const contents = (subset) => subset && { endpoints: exactly(sliced(subset).endpoints), ports: exactly(subset.ports) };
const publishes = (first?, second?) => ({ [SLICE]: contents(first), [SECOND_SLICE]: contents(second) });
const ACTIVATOR = subset(["192.0.2.99"], { http: 8012 });
const via = (activator) => ({ ActivatorEndpointsPopulated: `${activator} ActivatorEndpointsPopulated` });

const MANY = Array.from({ length: 1001 }, (_, index) => `198.18.${index >> 8}.${index & 255}`).sort();

describe("its Services", () =>
  rows({
    "a converged one is left alone": { objects: world() },
    "one that is being deleted gets nothing": { objects: world({ ...NEW, sks: DELETING }) },
    "a new one gets two Services and a slice, in that order": {
      objects: world(NEW),
      writes: [`create ${PRIVATE}`, `create ${PUBLIC}`, `create ${SLICE}`, STATUS],
      conditions: { Ready: "Unknown NoHealthyBackends", ...via("True") },
      status: { serviceName: "app-00001", privateServiceName: "app-00001-private" },
      after: {
        [PRIVATE]: { metadata: { labels: privateService().metadata.labels }, spec: exactly(privateService().spec) },
        [PUBLIC]: { metadata: { labels: publicService().metadata.labels }, spec: exactly(publicService().spec) },
        ...publishes(ACTIVATOR),
      },
    },
    "h2c has its own port name and number": {
      objects: world({ ...NEW, sks: { ...FRESH, spec: { protocolType: "h2c" } } }),
      writes: [`create ${PRIVATE}`, `create ${PUBLIC}`, `create ${SLICE}`, STATUS],
      after: {
        [PRIVATE]: { spec: { ports: [{ name: "http2", port: 80, appProtocol: "kubernetes.io/h2c" }] } },
        [PUBLIC]: { spec: { ports: [{ name: "http2", port: 81, appProtocol: "kubernetes.io/h2c" }] } },
        ...publishes(subset(["192.0.2.99"], { http2: 8013 })),
      },
    },
    "what the cluster assigned is no reason to write": {
      objects: world({ public: { spec: { clusterIP: "192.0.2.50", ipFamilies: ["IPv4"] } } }),
    },
    "the public Service loses a selector and gets its ports back, at the same address": {
      objects: world({ public: { spec: { clusterIP: "192.0.2.50", selector: { a: "b" }, ports: [{ port: 1 }] } } }),
      writes: [`update ${PUBLIC}`],
      after: { [PUBLIC]: { spec: { clusterIP: "192.0.2.50", selector: undefined, ports: [{ port: 80 }] } } },
    },
    "the private Service gets its selector and ports back": {
      objects: world({ private: { spec: { selector: { a: "b" }, ports: [{ port: 1 }] } } }),
      writes: [`update ${PRIVATE}`],
      after: { [PRIVATE]: { spec: exactly(privateService().spec) } },
    },
    "a private Service that lost its labels is found by name": {
      objects: world({ private: { labels: null } }),
      writes: [`update ${PRIVATE}`],
    },
    "a lone private Service with a generated name is kept": {
      objects: world({ sks: FRESH, private: { name: "app-00001-x7k2p" }, source: { name: "app-00001-x7k2p" } }),
      writes: [STATUS],
      status: { privateServiceName: "app-00001-x7k2p" },
    },
    "of several private Services the one in the status stays, and only owned ones go": {
      objects: [
        ...world({ sks: { status: { privateServiceName: "kept" } }, source: { name: "kept" } }),
        privateService({ name: "kept" }),
        privateService({ name: "theirs", owner: null }),
      ],
      writes: [`delete ${PRIVATE}`],
    },
    "when the status names none of them, the usual name stays": {
      objects: [...world({ sks: FRESH }), privateService({ name: "another" })],
      writes: ["delete CoreService another", STATUS],
      status: { privateServiceName: "app-00001-private" },
    },
  }));

describe("its addresses", () =>
  rows({
    "Serve publishes the pods": {
      objects: world({ sks: FRESH, source: { subsets: [subset(["192.0.2.1", "192.0.2.2"])] } }),
      writes: [`update ${SLICE}`, STATUS],
      conditions: { Ready: "True", ...via("False") },
      after: publishes(subset(["192.0.2.1", "192.0.2.2"])),
    },
    "only the serving port of each subset is published": {
      objects: world({
        source: {
          subsets: [
            subset(["192.0.2.1"], { metrics: 9090, http: 8080 }),
            subset(["192.0.2.2"], { http: 3000, admin: 8022 }),
            subset(["192.0.2.3"], { metrics: 9090 }),
          ],
        },
      }),
      writes: [`update ${SLICE}`, `create ${SECOND_SLICE}`],
      after: publishes(subset(["192.0.2.2"], { http: 3000 }), subset(["192.0.2.1"])),
    },
    "Serve falls back on the activator when no pod is ready": {
      objects: world({ source: { subsets: [{ ...subset([]), notReadyAddresses: [{ ip: "192.0.2.1" }] }] } }),
      writes: [`update ${SLICE}`, STATUS],
      conditions: { Ready: "Unknown NoHealthyBackends", ...via("True") },
      after: publishes(ACTIVATOR),
    },
    "Proxy publishes the activator, and is Ready because there are pods": {
      objects: world({ sks: PROXY }),
      writes: [`update ${SLICE}`, STATUS],
      conditions: { Ready: "True", ...via("True") },
      after: publishes(ACTIVATOR),
    },
    "Proxy without pods is not Ready": {
      objects: world({ sks: PROXY, source: NO_PODS }),
      writes: [`update ${SLICE}`, STATUS],
      conditions: { Ready: "Unknown NoHealthyBackends", ...via("True") },
    },
    "Proxy without an activator keeps the pods": { objects: world({ sks: PROXY, activator: null }) },
    "so does Proxy with an activator that has no address": { objects: world({ sks: PROXY, activator: NO_PODS }) },
    "with neither pods nor activator the slice is empty, and that is no error": {
      objects: world({ source: NO_PODS, activator: null }),
      writes: [`update ${SLICE}`, STATUS],
      conditions: { Ready: "Unknown NoHealthyBackends", ...via("False") },
      after: { [SLICE]: { addressType: "IPv4", endpoints: undefined, ports: undefined } },
    },
    "one that has never had an address gets the same empty slice": {
      objects: world({ source: NO_PODS, activator: null, published: null }),
      writes: [`create ${SLICE}`, STATUS],
      after: { [SLICE]: { addressType: "IPv4", endpoints: undefined, ports: undefined } },
    },
    "a deleted slice is made again": { objects: world({ published: null }), writes: [`create ${SLICE}`] },
    "a slow pass cannot put old addresses over newer ones": {
      objects: world({ source: { subsets: [subset(["192.0.2.2"])] } }),
      before: {
        "get Endpoints activator-service": (cluster) => edit(cluster, SLICE, sliced(subset(["192.0.2.3"]))),
      },
      writes: [`update ${SLICE} (failed)`],
      retry: "modified",
    },
    "more pods than fit a slice get a second": {
      objects: world({ source: { subsets: [subset(MANY.slice(500)), subset(MANY.slice(0, 500))] } }),
      writes: [`update ${SLICE}`, `create ${SECOND_SLICE}`],
      after: publishes(subset(MANY.slice(0, 1000)), subset(MANY.slice(1000))),
    },
    "a pod that is in two of Kubernetes' slices is published once": {
      objects: world({ source: { subsets: [subset(["192.0.2.1"]), subset(["192.0.2.1"])] } }),
    },
    "IPv6 addresses have a slice of their own, made before the other goes": {
      objects: world({ source: { subsets: [subset(["2001:db8::1"])] } }),
      writes: ["create EndpointSlice app-00001-ipv6-1", `delete ${SLICE}`],
      after: { "EndpointSlice app-00001-ipv6-1": { addressType: "IPv6" } },
    },
  }));

const ENDPOINTS = "Endpoints app-00001";
const RELEASED = { annotations: null };

describe("Endpoints that 0.1.0 wrote", () =>
  rows({
    "go once a slice has their place": {
      objects: [...world({ published: null }), publicEndpoints()],
      writes: [`create ${SLICE}`, `delete ${ENDPOINTS}`],
    },
    "stay if it cannot be made": {
      objects: [...world({ published: null }), publicEndpoints()],
      faults: { [`create ${SLICE}`]: OUTAGE },
      writes: [`create ${SLICE} (failed)`, STATUS],
      events: ["Warning CreationFailed"],
      retry: "etcd",
    },
    "are kept up to date while one of its agents is listed": {
      objects: [...world({ sks: PROXY, published: null, activator: RELEASED }), publicEndpoints()],
      writes: [`update ${ENDPOINTS}`, STATUS],
      after: { [ENDPOINTS]: { subsets: exactly([ACTIVATOR]) }, ...publishes() },
    },
    "do not come back for a Revision that has a slice": { objects: world({ activator: RELEASED }) },
  }));

const activators = (...numbers) =>
  subset(
    numbers.map((number) => `192.0.2.${number}`),
    { http: 8012 },
  );
/** Among the activators 97, 98 and 99. */
const listing = (numbers, { replicas = 0, source = NO_PODS } = {}) =>
  world({
    sks: {
      ...PROXY,
      conditions: {
        Ready: "Unknown NoHealthyBackends",
        EndpointsPopulated: "Unknown NoHealthyBackends",
        ...via("True"),
      },
    },
    workload: { spec: { replicas } },
    source,
    published: { subsets: [activators(...numbers)] },
    activator: { subsets: [activators(97, 98, 99)] },
  });
const rewritten = (objects, ...numbers) => ({
  objects,
  writes: [`update ${SLICE}`],
  after: publishes(activators(...numbers)),
});

describe("which activators it lists", () =>
  rows({
    "with no pod it keeps the one that it has": { objects: listing([97]) },
    "or the several": { objects: listing([97, 99]) },
    "when one of them has left it takes just one": rewritten(listing([96, 99]), 97),
    "but all if a pod is on its way": rewritten(listing([96], { replicas: 1 }), 97, 98, 99),
    "it has all as soon as a pod has an address": rewritten(
      listing([97], { source: { subsets: [{ ...subset([]), notReadyAddresses: [{ ip: "192.0.2.1" }] }] } }),
      ...[97, 98, 99],
    ),
  }));

const notOwned = (patches, status = {}) => ({
  objects: world({ sks: FRESH, ...patches }),
  writes: [STATUS],
  events: ["Warning InternalError"],
  conditions: { Ready: "False NotOwned", EndpointsPopulated: "False NotOwned" },
  status,
});

describe("a foreign object is left alone", () =>
  rows({
    "as the private Service": notOwned({ private: { owner: null } }, { privateServiceName: undefined }),
    "as the public Service": notOwned(
      { public: FOREIGN },
      { privateServiceName: "app-00001-private", serviceName: undefined },
    ),
    "as the public slice": notOwned({ published: FOREIGN }),
    "as Endpoints of the public Service": {
      ...notOwned({}),
      objects: [...world({ sks: FRESH }), publicEndpoints(FOREIGN)],
    },
  }));

const unreadable = (call, patches = {}) => ({
  objects: world({ sks: FRESH, ...patches }),
  faults: { [call]: OUTAGE },
  writes: [STATUS],
  events: ["Warning InternalError"],
  conditions: { Ready: "Unknown NewObservedGenFailure" },
  retry: "etcd",
});
const unwritable = (call, reason, patches) => ({
  objects: world(patches),
  faults: { [call]: OUTAGE },
  writes: [`${call} (failed)`, STATUS],
  events: [`Warning ${reason}`],
  conditions: { Ready: `Unknown ${reason}` },
  retry: "etcd",
});
const STALE = { subsets: [subset(["192.0.2.2"])] };
const BAD_PORTS = { spec: { ports: [{ port: 1 }] } };

describe("failing calls", () =>
  rows({
    "there is no Deployment": { ...unreadable("get Pod", { workload: null }), faults: {}, retry: "no Deployment" },
    "the Deployment cannot be read": unreadable("get Deployment"),
    "the private Services cannot be listed": unreadable("list CoreService"),
    "the public Service cannot be read": unreadable(`get ${PUBLIC}`, { public: null }),
    "the public Endpoints cannot be read": unreadable(`get ${ENDPOINTS}`),
    "the slices cannot be listed": unreadable("list EndpointSlice"),
    "the activator's Endpoints cannot be read": unreadable("get Endpoints activator-service", { source: NO_PODS }),
    "the private Service cannot be created": unwritable(`create ${PRIVATE}`, "CreationFailed", { private: null }),
    "the private Service cannot be updated": unwritable(`update ${PRIVATE}`, "UpdateFailed", { private: BAD_PORTS }),
    "the public Service cannot be created": unwritable(`create ${PUBLIC}`, "CreationFailed", { public: null }),
    "the public Service cannot be updated": unwritable(`update ${PUBLIC}`, "UpdateFailed", { public: BAD_PORTS }),
    "the slice cannot be created": unwritable(`create ${SLICE}`, "CreationFailed", { published: null }),
    "the slice cannot be updated": unwritable(`update ${SLICE}`, "UpdateFailed", { published: STALE }),
    "a duplicate that cannot be deleted does not keep the addresses stale": {
      objects: [...world({ published: STALE }), privateService({ name: "another" })],
      faults: { "delete CoreService": DENIED },
      writes: [`update ${SLICE}`, "delete CoreService another (failed)"],
      events: ["Warning InternalError"],
      conditions: { Ready: "True" },
      retry: "denied",
    },
  }));
