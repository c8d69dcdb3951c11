// The DomainMapping "shop.test", which leads to the Service "app", and what goes with it.
import { INGRESS_CLASS, make, SERVING, split } from "./objects.ts";

export const DOMAIN = "shop.test";

export const mapping = (patch?) =>
  make(
    "DomainMapping",
    {
      name: DOMAIN,
      finalizers: ["domainmappings.serving.knative.dev"],
      spec: { ref: { apiVersion: `${SERVING}/v1`, kind: "Service", namespace: "shop", name: "app" } },
      status: { observedGeneration: 1, url: `http://${DOMAIN}`, address: { url: `http://${DOMAIN}` } },
      conditions: {
        ...{ Ready: "True", DomainClaimed: "True", ReferenceResolved: "True", IngressReady: "True" },
        CertificateProvisioned: "True TLSNotEnabled",
      },
    },
    patch,
  );

export const claim = (namespace = "shop", name = DOMAIN) =>
  make("ClusterDomainClaim", { name, namespace: undefined, spec: { namespace } }, {});

export const MAPPED_PATH = { appendHeaders: { "K-Original-Host": DOMAIN }, splits: [split(1)] };

export const mappingIngress = (patch?) =>
  make(
    "Ingress",
    {
      name: DOMAIN,
      owner: `DomainMapping ${DOMAIN}`,
      labels: {
        [`${SERVING}/domainMappingUID`]: `DomainMapping-${DOMAIN}`,
        [`${SERVING}/domainMappingNamespace`]: "shop",
        "knap.dev/mapped-route": "app",
      },
      annotations: { [INGRESS_CLASS]: "gateway-api.ingress.networking.knative.dev" },
      spec: {
        httpOption: "Enabled",
        rules: [{ hosts: [DOMAIN], visibility: "ExternalIP", http: { paths: [MAPPED_PATH] } }],
      },
      status: { observedGeneration: 1 },
      conditions: { Ready: "True" },
    },
    patch,
  );

function certificate(name, owner, labels, host, domain, patch) {
  const base = {
    name,
    owner,
    labels: { ...labels, "networking.knative.dev/certificate-type": "external-domain" },
    annotations: { "networking.knative.dev/certificate.class": "cert-manager.certificate.networking.knative.dev" },
    spec: { dnsNames: [host], domain, secretName: name },
    status: { observedGeneration: 1 },
    conditions: { Ready: "True" },
  };
  return make("Certificate", base, patch);
}

export const mappingCertificate = (patch?) =>
  certificate(DOMAIN, `DomainMapping ${DOMAIN}`, { [`${SERVING}/domainMappingUID`]: DOMAIN }, DOMAIN, DOMAIN, patch);
export const routeCertificate = (patch?) =>
  certificate(
    "route-Route-app",
    "Route app",
    { [`${SERVING}/route`]: "app" },
    "app.shop.example.com",
    "example.com",
    patch,
  );

const SOLVER = { serviceName: "solver", serviceNamespace: "shop", servicePort: 8089 };
export const CHALLENGE_PATH = { path: "/.well-known/acme-challenge/x", splits: [{ ...SOLVER, percent: 100 }] };
/** A patch for a Certificate. */
export const challenged = (host, conditions: object = { Ready: "Unknown" }) => ({
  status: { http01Challenges: [{ url: `http://${host}${CHALLENGE_PATH.path}`, ...SOLVER }] },
  conditions,
});
