import { describe } from "vitest";
import { QUEUED_FUNCTIONS } from "../../../functions/catalog.ts";
import { dropIn } from "../../../shared/config/profile.ts";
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
import {
  ago,
  FOREIGN,
  FRESH,
  INGRESS_CLASS,
  ingress,
  localRule,
  placeholder,
  route,
  rulesTo,
  SERVING,
  service,
  split,
} from "../../support/objects.ts";
import { CONFLICT, exactly, OUTAGE, table } from "../../support/table.ts";

const rows = (rows) => table(QUEUED_FUNCTIONS["domain-mapping"], `DomainMapping ${DOMAIN}`, rows);
const [SELF, INGRESS, CLAIM, CERTIFICATE] = ["DomainMapping", "Ingress", "ClusterDomainClaim", "Certificate"].map(
  (kind) => `${kind} ${DOMAIN}`,
);
const STATUS = `status ${SELF}`;
const SERVED = [claim(), service(), ingress(), mappingIngress()];
const AUTOCREATE = { "config-network": { "autocreate-cluster-domain-claims": "true" } };
const TLS = { "config-network": { "external-domain-tls": "Enabled" } };
const DELETED = mapping({ deletionTimestamp: ago(1) });

describe("its Ingress", () =>
  rows({
    "a converged mapping is left alone": { objects: [mapping(), ...SERVED] },
    "a new mapping gets a finalizer and an Ingress": {
      objects: [mapping({ ...FRESH, finalizers: null }), claim(), service(), ingress()],
      writes: [`update ${SELF}`, `create ${INGRESS}`, STATUS],
      events: ["Normal Created"],
      conditions: { Ready: "Unknown IngressNotConfigured" },
      status: { url: "http://shop.test", address: { url: "http://shop.test" } },
      after: { [INGRESS]: { spec: exactly(mappingIngress().spec) } },
    },
    "a foreign one is left alone": {
      objects: [mapping(), claim(), service(), ingress(), mappingIngress(FOREIGN)],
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
      objects: [mapping(), service(), ingress(), mappingIngress()],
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
    "may be a Route": { objects: referring({ kind: "Route" }, route(), ingress()) },
    "or a Route's placeholder": { objects: referring({ apiVersion: "v1" }, placeholder(), ingress()) },
    "a tag's placeholder leads to the tag's Revision": {
      objects: referring(
        { apiVersion: "v1", name: "next-app" },
        placeholder({ name: "next-app" }),
        ingress(1, { spec: { rules: [localRule(), localRule([split(2)], "next-app")] } }),
      ),
      writes: [`update ${INGRESS}`, STATUS],
      after: pathWith({ splits: exactly([split(2)]) }),
    },
    "any other Kubernetes Service is sent the mapped host": {
      objects: referring({ apiVersion: "v1" }, placeholder(FOREIGN)),
      writes: [`update ${INGRESS}`, STATUS],
      after: pathWith({ rewriteHost: undefined, splits: [{ serviceName: "app", servicePort: 80 }] }),
    },
    "a Revision's own Service gets the headers that name and prove the Revision, on its own port": {
      objects: referring(
        { apiVersion: "v1" },
        placeholder({
          ...FOREIGN,
          labels: {
            "networking.internal.knative.dev/serviceType": "Public",
            [`${SERVING}/revision`]: "app-00001",
            [`${SERVING}/revisionUID`]: "Revision-app-00001",
          },
          spec: { ports: [{ port: 81 }] },
        }),
      ),
      writes: [`update ${INGRESS}`, STATUS],
      after: pathWith({ splits: [{ servicePort: 81, appendHeaders: exactly(split(1).appendHeaders) }] }),
    },
    "has no address before its Route has an Ingress": unresolved(
      'Service "app" has no address',
      referring({}, service(FRESH), placeholder()),
    ),
    "a missing one leaves the routing in place": unresolved('Service "web" does not', referring({ name: "web" })),
    "and the Ingress of the former one does not count as configured": {
      objects: [
        mapping({ generation: 2, status: { observedGeneration: 1 }, spec: { ref: { name: "web" } } }),
        ...SERVED,
      ],
      writes: [STATUS],
      conditions: { Ready: "False ResolveFailed", IngressReady: "Unknown IngressNotConfigured" },
    },
    "another kind is refused": unresolved("spec.ref must be a", referring({ kind: "Broker" })),
    "so is another namespace": unresolved("spec.ref must be in", referring({ namespace: "zoo" }, service())),
    "one that cannot be read is not taken for missing": {
      objects: [mapping(), ...SERVED],
      faults: { "get Service": OUTAGE },
      events: ["Warning InternalError"],
      retry: "etcd",
    },
  }));

const HALVES = [split(1, 50), split(2, 50)];
const SPLIT = [service(), ingress(1, { spec: { rules: rulesTo(...HALVES) } }), mappingIngress()];
const FOLLOWED = pathWith({ rewriteHost: undefined, splits: exactly(HALVES) });

describe("its target's splits", () =>
  rows({
    "are followed": { objects: [mapping(), claim(), ...SPLIT], writes: [`update ${INGRESS}`, STATUS], after: FOLLOWED },
    "also by a domain that is served although its claim has gone": {
      objects: [mapping(), ...SPLIT],
      writes: [`update ${INGRESS}`, STATUS],
      conditions: { Ready: "False DomainAlreadyClaimed" },
      after: FOLLOWED,
    },
    "or although its Certificate cannot be had": {
      objects: [mapping(), claim(), ...SPLIT],
      settings: TLS,
      faults: { "get Certificate": OUTAGE },
      writes: [`update ${INGRESS}`],
      retry: "etcd",
      events: ["Warning InternalError"],
      after: FOLLOWED,
    },
  }));

const ISTIO = { annotations: { [INGRESS_CLASS]: "istio.ingress.networking.knative.dev" } };

describe("in drop-in", () =>
  rows({
    "a request goes round again under the target's name, as in Knative": {
      objects: [mapping(), claim(), service(), mappingIngress(ISTIO)],
      profile: dropIn,
      writes: [`update ${INGRESS}`, STATUS],
      after: pathWith(
        exactly({
          rewriteHost: "app.shop.svc.cluster.local",
          splits: [{ ...split(1), serviceName: "app", appendHeaders: { "K-Original-Host": DOMAIN } }],
        }),
      ),
    },
    "a target has an address once its placeholder exists": {
      objects: [mapping(), claim(), service(FRESH), placeholder(), mappingIngress(ISTIO)],
      profile: dropIn,
      writes: [`update ${INGRESS}`, STATUS],
      conditions: { ReferenceResolved: "True" },
    },
    "and not before": {
      ...unresolved('Service "app" has no address', [
        mapping(),
        claim(),
        mappingIngress(ISTIO),
        service(FRESH),
        placeholder(FOREIGN),
      ]),
      profile: dropIn,
    },
    "Gateway API, which refuses a placeholder as a backend, gets the splits": {
      objects: [mapping(), ...SERVED],
      profile: dropIn,
      settings: { "config-network": { "ingress-class": "gateway-api.ingress.networking.knative.dev" } },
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
    "and once that is served, the one that was issued goes": {
      objects: [
        mapping({ spec: { tls: { secretName: "mine" } } }),
        ...[claim(), service(), ingress(), mappingCertificate()],
        mappingIngress({ spec: { tls: [{ hosts: [DOMAIN], secretName: "mine", secretNamespace: "shop" }] } }),
      ],
      settings: TLS,
      writes: [`delete ${CERTIFICATE}`, STATUS],
    },
    "a redirected domain does not claim to serve plain HTTP while it waits": {
      objects: [mapping({ annotations: { "networking.knative.dev/http-protocol": "redirected" } }), ...SERVED],
      settings: TLS,
      writes: [`create ${CERTIFICATE}`, `update ${INGRESS}`, STATUS],
      events: ["Normal Created"],
      conditions: { CertificateProvisioned: "Unknown CertificateNotReady" },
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
