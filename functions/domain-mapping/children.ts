import type { Certificate, DomainMapping } from "../../shared/api/domains.ts";
import { certificateAnnotations, httpOption, ingressAnnotations } from "../../shared/api/exposure.ts";
import { type Ingress, type IngressPath, revisionHeaders } from "../../shared/api/internal.ts";
import { childMetadata, LABEL } from "../../shared/api/metadata.ts";
import { CLUSTER_LOCAL_DOMAIN, childName } from "../../shared/api/names.ts";
import { FOR_EXTERNAL_DOMAIN, type Protection } from "../../shared/reconcile/certificate.ts";
import type { NetworkSettings } from "../../shared/settings/networking.ts";

/** Of both the Ingress and the Certificate. */
export function childNameOf({ metadata }: DomainMapping): string {
  return childName(metadata.name, "");
}

interface Backend {
  /** The Kubernetes Service to send to, in place of the target's. */
  hop: string | undefined;
  /** The Revision whose own Kubernetes Service is the target. */
  revision: string | undefined;
}

export function buildIngress(
  mapping: DomainMapping,
  { tls, challenges }: Protection,
  network: NetworkSettings,
  defaultClass: string,
  backend: Backend,
): Ingress {
  const { name: domain, namespace = "", uid = "", labels } = mapping.metadata;
  // An issuer may also challenge a shorter name, when the domain is too long to be a certificate's subject.
  const hosts = new Set([domain, ...challenges.map(({ host }) => host)]);
  const rules = [...hosts].map((host) => {
    const proofs = challenges.filter((challenge) => challenge.host === host).map(({ path }) => path);
    const paths = host === domain ? [...proofs, pathToTarget(mapping, backend)] : proofs;
    return { hosts: [host], visibility: "ExternalIP", http: { paths } };
  });
  return {
    metadata: childMetadata(
      mapping,
      childNameOf(mapping),
      { ...labels, [LABEL.domainMappingUid]: uid, [LABEL.domainMappingNamespace]: namespace },
      ingressAnnotations(mapping, network.ingressClass ?? defaultClass),
    ),
    spec: { httpOption: httpOption(mapping, network), rules, tls: tls && [tls] },
  };
}

/** A request goes round again under the target's cluster-local name, so the target's own traffic split applies. */
function pathToTarget(
  { metadata: { name: domain, namespace = "" }, spec }: DomainMapping,
  { hop, revision }: Backend,
): IngressPath {
  const serviceName = spec?.ref?.name;
  // Traefik shares a backend's filters among all routes to its Service. Without the headers that a Route sets there,
  // this route would take them from the Route too, whose clients could then name any Revision.
  const appendHeaders = { "K-Original-Host": domain, ...(revision && revisionHeaders(namespace, revision)) };
  return {
    rewriteHost: `${serviceName}.${namespace}.${CLUSTER_LOCAL_DOMAIN}`,
    splits: [
      { serviceName: hop ?? serviceName, serviceNamespace: namespace, servicePort: 80, percent: 100, appendHeaders },
    ],
  };
}

export function buildCertificate(mapping: DomainMapping, network: NetworkSettings): Certificate {
  const [name, domain] = [childNameOf(mapping), mapping.metadata.name];
  // Knative puts the name under this label, not the UID. A label has no room for a long domain.
  const labels = { [LABEL.domainMappingUid]: name, ...FOR_EXTERNAL_DOMAIN };
  return {
    metadata: childMetadata(mapping, name, labels, certificateAnnotations(mapping, network)),
    spec: { dnsNames: [domain], domain, secretName: name },
  };
}
