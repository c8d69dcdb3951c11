import { describe } from "vitest";
import { QUEUED_FUNCTIONS } from "../../../functions/catalog.ts";
import {
  CHALLENGE_PATH,
  challenged,
  claim,
  DOMAIN,
  MAPPED_PATH,
  mapping,
  mappingCertificate,
  mappingIngress,
} from "../../support/domains.ts";
import { ago, FOREIGN, FRESH, make, placeholder, route, service } from "../../support/objects.ts";
import { CONFLICT, exactly, OUTAGE, table } from "../../support/table.ts";

const rows = (rows) => table(QUEUED_FUNCTIONS["domain-mapping"], `DomainMapping ${DOMAIN}`, rows);
const [SELF, INGRESS, CLAIM, CERTIFICATE] = ["DomainMapping", "Ingress", "ClusterDomainClaim", "Certificate"].map(
  (kind) => `${kind} ${DOMAIN}`,
);
const STATUS = `status ${SELF}`;
const SERVED = [claim(), service(), mappingIngress()];
const AUTOCREATE = { "config-network": { "autocreate-cluster-domain-claims": "true" } };
const TLS = { "config-network": { "external-domain-tls": "Enabled" } };
const DELETED = mapping({ deletionTimestamp: ago(1) });

describe("its Ingress", () =>
  rows({
    "a converged mapping is left alone": { objects: [mapping(), ...SERVED] },
    "a new mapping gets a finalizer and an Ingress": {
      objects: [mapping({ ...FRESH, finalizers: null }), claim(), service()],
      writes: [`update ${SELF}`, `create ${INGRESS}`, STATUS],
      events: ["Normal Created"],
      conditions: { Ready: "Unknown IngressNotConfigured" },
      status: { url: "http://shop.test", address: { url: "http://shop.test" } },
      after: { [INGRESS]: { spec: exactly(mappingIngress().spec) } },
    },
    "a foreign one is left alone": {
      objects: [mapping(), claim(), service(), mappingIngress(FOREIGN)],
      writes: [STATUS],
      events: ["Warning InternalError"],
      conditions: { Ready: "False NotOwned" },
    },
  }));

describe("its claim", () =>
  rows({
    "without one it gets a URL and nothing else": {
      objects: [mapping(FRESH), service()],
      writes: [STATUS],
      conditions: { Ready: "False DomainAlreadyClaimed: An administrator", ReferenceResolved: "Unknown" },
      status: { url: "http://shop.test" },
    },
    "without one its Ingress is pending, even if the pass that observed the generation failed before it began": {
      objects: [
        mapping({ conditions: { Ready: "Unknown NewObservedGenFailure", IngressReady: "Unknown" } }),
        service(),
      ],
      writes: [STATUS],
      conditions: { Ready: "False DomainAlreadyClaimed", IngressReady: "Unknown IngressNotConfigured" },
    },
    "another namespace's is never taken": {
      objects: [mapping(FRESH), claim("zoo"), service()],
      settings: AUTOCREATE,
      writes: [STATUS],
      conditions: { Ready: "False DomainAlreadyClaimed: Another namespace" },
    },
    "it is made when config-network allows": {
      objects: [mapping(), service(), mappingIngress()],
      settings: AUTOCREATE,
      writes: [`create ${CLAIM}`],
      after: { [CLAIM]: { spec: { namespace: "shop" } } },
    },
    "the loser of a race for it gets no Ingress": {
      objects: [mapping(FRESH), service()],
      settings: AUTOCREATE,
      faults: { "create ClusterDomainClaim": CONFLICT },
      writes: [`create ${CLAIM} (failed)`],
      retry: "modified",
    },
    "it goes with the mapping": {
      objects: [DELETED, claim()],
      settings: AUTOCREATE,
      writes: [`delete ${CLAIM}`, `update ${SELF}`],
    },
    "unless it is another namespace's": {
      objects: [DELETED, claim("zoo")],
      settings: AUTOCREATE,
      writes: [`update ${SELF}`],
    },
    "or administrators make them": { objects: [DELETED, claim()], writes: [`update ${SELF}`] },
  }));

const referring = (ref, ...objects) => [mapping({ spec: { ref } }), claim(), mappingIngress(), ...objects];
const pathWith = (path) => ({ [INGRESS]: { spec: { rules: [{ http: { paths: [path] } }] } } });
const unresolved = (message, objects) => ({
  objects,
  writes: [STATUS],
  conditions: { Ready: `False ResolveFailed: ${message}` },
});

describe("its target", () =>
  rows({
    "may be a Route": { objects: referring({ kind: "Route" }, route()) },
    "or a Kubernetes Service": { objects: referring({ apiVersion: "v1" }, placeholder(FOREIGN)) },
    "a Revision's own Service gets the headers that name the Revision": {
      objects: referring(
        { apiVersion: "v1" },
        placeholder({
          labels: { "networking.internal.knative.dev/serviceType": "Public", "serving.knative.dev/revision": "app-1" },
        }),
      ),
      writes: [`update ${INGRESS}`, STATUS],
      after: pathWith({
        splits: [{ appendHeaders: { "Knative-Serving-Namespace": "shop", "Knative-Serving-Revision": "app-1" } }],
      }),
    },
    "has an address once its placeholder exists": { objects: referring({}, service(FRESH), placeholder()) },
    "and not before": unresolved('Service "app" has no address', referring({}, service(FRESH), placeholder(FOREIGN))),
    "a missing one leaves the routing in place": unresolved('Service "web" does not', referring({ name: "web" })),
    "another kind is refused": unresolved("spec.ref must be a", referring({ kind: "Broker" })),
    "so is another namespace": unresolved("spec.ref must be in", referring({ namespace: "zoo" }, service())),
    "one that cannot be read is not taken for missing": {
      objects: [mapping(), ...SERVED],
      faults: { "get Service": OUTAGE },
      events: ["Warning InternalError"],
      retry: "etcd",
    },
  }));

const HOP = "mapping-a9b98368f7aa3ebb";
const gatewayAt = (clusterIP) =>
  make("CoreService", { name: "private", namespace: "gateways", spec: { clusterIP } }, {});

describe("its way to the local gateway", () =>
  rows({
    "is a Service of its own, since Gateway API refuses the target's ExternalName": {
      objects: [mapping(), ...SERVED, gatewayAt("10.96.0.7")],
      writes: [`create CoreService ${HOP}`, `create Endpoints ${HOP}`, `update ${INGRESS}`, STATUS],
      after: {
        ...pathWith({ rewriteHost: MAPPED_PATH.rewriteHost, splits: [{ serviceName: HOP }] }),
        [`CoreService ${HOP}`]: { spec: { clusterIP: "None" } },
        [`Endpoints ${HOP}`]: { subsets: [{ addresses: [{ ip: "10.96.0.7" }], ports: [{ port: 80 }] }] },
      },
    },
    "is the target's placeholder if the gateway has no address": { objects: [mapping(), ...SERVED, gatewayAt("None")] },
    "is removed once the target is a Kubernetes Service": {
      objects: referring(
        { apiVersion: "v1" },
        placeholder(FOREIGN),
        gatewayAt("10.96.0.7"),
        make("CoreService", { name: HOP, owner: SELF, spec: { clusterIP: "None" } }, {}),
      ),
      writes: [`delete CoreService ${HOP}`],
    },
  }));

const securedBy = (secretName) => ({
  [INGRESS]: { spec: { tls: exactly([{ hosts: [DOMAIN], secretName, secretNamespace: "shop" }]) } },
});

describe("TLS", () =>
  rows({
    "its own Secret needs no Certificate": {
      objects: [mapping({ spec: { tls: { secretName: "mine" } } }), ...SERVED],
      settings: TLS,
      writes: [`update ${INGRESS}`, STATUS],
      conditions: { CertificateProvisioned: "True CertificateExternallyProvided" },
      status: { url: "https://shop.test", address: { url: "https://shop.test" } },
      after: securedBy("mine"),
    },
    "otherwise it asks for one, and serves HTTP meanwhile": {
      objects: [mapping(), ...SERVED],
      settings: TLS,
      writes: [`create ${CERTIFICATE}`, STATUS],
      events: ["Normal Created"],
      conditions: { Ready: "True", CertificateProvisioned: "True HTTPDowngrade" },
      after: { [CERTIFICATE]: { spec: exactly(mappingCertificate().spec) } },
    },
    "a challenge comes before the target": {
      objects: [mapping(), ...SERVED, mappingCertificate(challenged(DOMAIN))],
      settings: TLS,
      writes: [`update ${INGRESS}`, STATUS],
      after: { [INGRESS]: { spec: { rules: [{ http: { paths: exactly([CHALLENGE_PATH, MAPPED_PATH]) } }] } } },
    },
    "a ready Certificate is served": {
      objects: [mapping(), ...SERVED, mappingCertificate()],
      settings: TLS,
      writes: [`update ${INGRESS}`, STATUS],
      status: { url: "https://shop.test" },
      after: securedBy(DOMAIN),
    },
  }));
