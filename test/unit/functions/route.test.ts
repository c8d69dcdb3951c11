import { describe } from "vitest";
import { QUEUED_FUNCTIONS } from "../../../functions/catalog.ts";
import { lastAppliedFor, withLastApplied } from "../../../shared/reconcile/last-applied.ts";
import {
  ago,
  CLUSTER_LOCAL,
  configuration,
  container,
  externalRule,
  FOREIGN,
  FRESH,
  following,
  INGRESS_CLASS,
  ingress,
  latest,
  latestIs,
  localRule,
  pinned,
  placeholder,
  revision,
  route,
  rulesTo,
  STARTING,
  split,
} from "../../support/objects.ts";
import { exactly, OUTAGE, table } from "../../support/table.ts";

const rows = (rows) => table(QUEUED_FUNCTIONS.route, "Route app", rows);
const STATUS = "status Route app";
const PENDING = "Unknown IngressNotConfigured";
const TARGET = [configuration(), revision()];
const CHILDREN = [ingress(), placeholder()];
const TWO_REVISIONS = [configuration({ status: latestIs(2, 2) }), revision(1), revision(2)];
const sending = (...traffic) => route({ generation: 2, spec: { traffic } });
const routes = (...rules) => ({ "Ingress app": { spec: { rules: exactly(rules) } } });

describe("its Ingress", () =>
  rows({
    "a Route that is gone needs nothing": { objects: [] },
    "a converged Route is left alone": { objects: [route(), ...TARGET, ...CHILDREN] },
    "a new Route's status waits a moment for the Ingress": {
      objects: [route({ ...FRESH, creationTimestamp: ago(1) }), ...TARGET],
      writes: ["create CoreService app", "create Ingress app"],
      events: ["Normal Created"],
      timer: 2,
    },
    "a new Route gets a finalizer, a placeholder and an Ingress": {
      objects: [route({ ...FRESH, finalizers: null }), ...TARGET],
      writes: ["update Route app", "create CoreService app", "create Ingress app", STATUS],
      events: ["Normal Created"],
      conditions: { Ready: PENDING, AllTrafficAssigned: "True", CertificateProvisioned: "True TLSNotEnabled" },
      status: {
        url: "http://app.shop.example.com",
        address: { url: "http://app.shop.svc.cluster.local" },
        traffic: exactly([following(1)]),
      },
      after: {
        "Route app": { metadata: { finalizers: ["routes.serving.knative.dev"] } },
        "Ingress app": {
          metadata: { labels: exactly(ingress().metadata.labels), annotations: ingress().metadata.annotations },
          spec: exactly(ingress().spec),
        },
      },
    },
    "it is Ready when its Ingress is": {
      objects: [route(FRESH), ...TARGET, ...CHILDREN],
      writes: [STATUS],
      conditions: { Ready: "True" },
    },
    "an Ingress that is Ready for an older generation does not count": {
      objects: [route(), ...TARGET, ingress(1, { generation: 2 }), placeholder()],
      writes: [STATUS],
      conditions: { Ready: PENDING },
    },
    "the Ingress's failure is the Route's": {
      objects: [route(), ...TARGET, ingress(1, { conditions: { Ready: "False NotAllowed: no" } }), placeholder()],
      writes: [STATUS],
      conditions: { Ready: "False NotAllowed: no" },
    },
    "a hand-edited Ingress is put back": {
      objects: [route(), ...TARGET, ingress(7), placeholder()],
      writes: ["update Ingress app", STATUS],
      after: routes(...rulesTo(split(1))),
    },
    "a foreign Ingress is left alone": {
      objects: [route(), ...TARGET, ingress(7, FOREIGN), placeholder()],
      writes: [STATUS],
      events: ["Warning InternalError"],
      conditions: { Ready: "False NotOwned" },
    },
    "config-network chooses the class": {
      objects: [route(), ...TARGET, ...CHILDREN],
      settings: { "config-network": { "ingress-class": "kourier" } },
      writes: ["update Ingress app"],
      after: { "Ingress app": { metadata: { annotations: { [INGRESS_CLASS]: "kourier" } } } },
    },
    "unless the Route does": {
      objects: [route({ annotations: { [INGRESS_CLASS]: "contour" } }), ...TARGET, ...CHILDREN],
      settings: { "config-network": { "ingress-class": "kourier" } },
      writes: ["update CoreService app", "update Ingress app"],
      after: { "Ingress app": { metadata: { annotations: { [INGRESS_CLASS]: "contour" } } } },
    },
  }));

describe("traffic", () =>
  rows({
    "a latest target follows a new ready Revision": {
      objects: [route(), ...TWO_REVISIONS, ...CHILDREN],
      writes: ["update Ingress app", STATUS],
      conditions: { Ready: PENDING },
      status: { traffic: [following(2)] },
      after: routes(...rulesTo(split(2))),
    },
    "but not one that is only created": {
      objects: [route(), configuration({ status: latestIs(2, 1) }), revision(1), revision(2, STARTING), ...CHILDREN],
    },
    "a split has a share for each Revision": {
      objects: [sending(pinned(1, 30), latest(70)), ...TWO_REVISIONS, ...CHILDREN],
      writes: ["update Ingress app", STATUS],
      status: { traffic: exactly([pinned(1, 30), following(2, 70)]) },
      after: routes(...rulesTo(split(1, 30), split(2, 70))),
    },
    "shares of one Revision are added up, and an empty share is left out": {
      objects: [sending(latest(60), pinned(2, 40), pinned(1, 0)), ...TWO_REVISIONS, ...CHILDREN],
      writes: ["update Ingress app", STATUS],
      status: { traffic: [following(2, 60), pinned(2, 40), pinned(1, 0)] },
      after: routes(...rulesTo(split(2))),
    },
    "a tag gets hosts of its own, even with no share": {
      objects: [sending(latest(), pinned(1, 0, { tag: "old" })), ...TWO_REVISIONS, ...CHILDREN],
      writes: ["create CoreService old-app", "update Ingress app", STATUS],
      events: ["Normal Created"],
      status: { traffic: [{ url: undefined }, { tag: "old", url: "http://old-app.shop.example.com" }] },
      after: routes(
        ...rulesTo(split(2)),
        localRule([split(1)], "old-app"),
        externalRule([split(1)], "old-app.shop.example.com"),
      ),
    },
    "targets are defaulted in memory": {
      objects: [route({ spec: { traffic: [{ configurationName: "app", percent: 100 }] } }), ...TARGET, ...CHILDREN],
    },
    "an h2c Revision is reached on port 81": {
      objects: [
        route(),
        configuration(),
        revision(1, { spec: { containers: [container({ ports: [{ name: "h2c" }] })] } }),
        ...CHILDREN,
      ],
      writes: ["update Ingress app", STATUS],
      after: routes(...rulesTo({ ...split(1), servicePort: 81 })),
    },
  }));

const DOMAINS = {
  "config-domain": {
    "example.com": "",
    "blue.test": "selector: {team: blue}",
    "blue-prod.test": "selector: {team: blue, stage: prod}",
    "svc.cluster.local": "selector: {team: secret}",
  },
};
const reachedAt = (url, labels, settings, ...rules) => ({
  objects: [route({ labels }), ...TARGET, ingress(), placeholder({ labels })],
  settings,
  writes: ["update Ingress app", STATUS],
  status: { url },
  after: routes(localRule(), ...rules),
});
const publicAt = (host, labels, settings) =>
  reachedAt(`http://${host}`, labels, settings, externalRule([split(1)], host));
const LOCAL_URL = "http://app.shop.svc.cluster.local";

describe("hosts", () =>
  rows({
    "labels that match no selector get the default domain": {
      objects: [route(), ...TARGET, ...CHILDREN],
      settings: DOMAINS,
    },
    "a selector chooses the domain": publicAt("app.shop.blue.test", { team: "blue" }, DOMAINS),
    "the most specific selector wins": publicAt("app.shop.blue-prod.test", { team: "blue", stage: "prod" }, DOMAINS),
    "a selector may choose the cluster's own domain": reachedAt(LOCAL_URL, { team: "secret" }, DOMAINS),
    "without any domain a Route is cluster-local": reachedAt(LOCAL_URL, {}, { "config-domain": {} }),
    "the visibility label makes it cluster-local": {
      ...reachedAt(LOCAL_URL),
      objects: [route({ labels: CLUSTER_LOCAL }), ...TARGET, ...CHILDREN],
    },
    "the domain template shapes the host": publicAt(
      "app-shop.example.com",
      {},
      { "config-network": { "domain-template": "{{.Name}}-{{.Namespace}}.{{.Domain}}" } },
    ),
    "the external scheme changes only the URL": {
      objects: [route(), ...TARGET, ...CHILDREN],
      settings: { "config-network": { "default-external-scheme": "https" } },
      writes: [STATUS],
      status: { url: "https://app.shop.example.com" },
    },
    "a tag that makes the name too long is a failure, and routing stays": {
      objects: [sending(latest(100, { tag: "t".repeat(60) })), ...TARGET, ...CHILDREN],
      writes: [STATUS],
      conditions: { Ready: "False ErrorConfig", IngressReady: PENDING },
      status: { url: "http://app.shop.example.com", traffic: undefined },
    },
    "a template that gives no host for this Route is a failure": {
      objects: [route({ annotations: { zone: "Not A Label" } }), ...TARGET, ...CHILDREN],
      settings: { "config-network": { "domain-template": '{{.Name}}{{index .Annotations "zone"}}.{{.Domain}}' } },
      writes: [STATUS],
      conditions: { Ready: "False ErrorConfig" },
      status: { url: undefined },
    },
  }));

const gatewayAt = (address) => ingress(1, { status: { privateLoadBalancer: { ingress: [address] } } });

const labelled = placeholder({ labels: { team: "a" } });

describe("placeholders", () =>
  rows({
    "a label that the Route has dropped stays": {
      objects: [route(), ...TARGET, ingress(), withLastApplied(labelled, lastAppliedFor(labelled))],
    },
    "one points at the gateway once the Ingress names it": {
      objects: [route(), ...TARGET, ingress(), placeholder({ spec: { externalName: "app.shop.example.com" } })],
      writes: ["update CoreService app"],
      after: { "CoreService app": { spec: exactly(placeholder().spec) } },
    },
    "one keeps pointing there while a deleted Ingress is made again": {
      objects: [route(), ...TARGET, placeholder()],
      writes: ["create Ingress app", STATUS],
      events: ["Normal Created"],
    },
    "a gateway with only an IP is reached through Endpoints": {
      objects: [route(), ...TARGET, gatewayAt({ ip: "192.0.2.7" }), placeholder()],
      writes: ["update CoreService app", "create Endpoints app"],
      after: {
        "CoreService app": { spec: { type: "ClusterIP", clusterIP: "None", externalName: undefined } },
        "Endpoints app": { subsets: [{ addresses: [{ ip: "192.0.2.7" }] }] },
      },
    },
    "a mesh needs only an address": {
      objects: [route(), ...TARGET, gatewayAt({ meshOnly: true }), placeholder()],
      writes: ["update CoreService app"],
      after: { "CoreService app": { spec: { type: "ClusterIP", clusterIP: undefined } } },
    },
    "that of a dropped tag goes, and a foreign Service with the label stays": {
      objects: [
        route({ generation: 2, status: { observedGeneration: 2 } }),
        ...TARGET,
        ...CHILDREN,
        placeholder({ name: "old-app" }),
        placeholder({ name: "x", owner: null }),
      ],
      writes: ["delete CoreService old-app"],
    },
    "a foreign Service with the name keeps the Route from its hosts": {
      objects: [route(FRESH), ...TARGET, placeholder(FOREIGN)],
      writes: [STATUS],
      events: ["Warning InternalError"],
      conditions: { Ready: "False NotOwned", IngressReady: "False NotOwned", CertificateProvisioned: "Unknown" },
      status: { traffic: [following(1)] },
    },
    "but not from going private": {
      objects: [route({ labels: CLUSTER_LOCAL }), ...TARGET, ingress(), placeholder(FOREIGN)],
      writes: ["update Ingress app", STATUS],
      events: ["Warning InternalError"],
      after: routes(localRule()),
    },
  }));

describe("failing calls", () =>
  rows({
    "the Route cannot be read": { objects: [], faults: { "get Route": OUTAGE }, retry: "etcd" },
    "a target that cannot be read is not taken for missing": {
      objects: [route(FRESH), ...TARGET],
      faults: { "get Configuration": OUTAGE },
      writes: [STATUS],
      events: ["Warning InternalError"],
      conditions: { Ready: "Unknown NewObservedGenFailure", AllTrafficAssigned: "Unknown" },
      retry: "etcd",
    },
    "the placeholder cannot be created": {
      objects: [route(FRESH), ...TARGET],
      faults: { "create CoreService": OUTAGE },
      writes: ["create CoreService app (failed)", STATUS],
      events: ["Warning CreationFailed"],
      conditions: { Ready: "Unknown CreationFailed" },
      retry: "etcd",
    },
    "the Ingress cannot be created": {
      objects: [route(FRESH), ...TARGET, placeholder()],
      faults: { "create Ingress": OUTAGE },
      writes: ["create Ingress app (failed)", STATUS],
      events: ["Warning CreationFailed"],
      retry: "etcd",
    },
    "the Ingress cannot be updated, so the old Revision is not released": {
      objects: [route(), ...TWO_REVISIONS, ...CHILDREN],
      faults: { "update Ingress": OUTAGE },
      writes: ["update Ingress app (failed)", STATUS],
      events: ["Warning UpdateFailed"],
      conditions: { Ready: "Unknown UpdateFailed" },
      retry: "etcd",
    },
    "the status cannot be written": {
      objects: [route(FRESH), ...TARGET, ...CHILDREN],
      faults: { "status Route": OUTAGE },
      writes: [`${STATUS} (failed)`],
      events: ["Warning UpdateFailed"],
      retry: "etcd",
    },
  }));
