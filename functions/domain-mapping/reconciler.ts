import { currentReadiness, failed, isReady } from "../../shared/api/conditions.ts";
import { Certificate, ClusterDomainClaim, DomainMapping } from "../../shared/api/domains.ts";
import { Ingress } from "../../shared/api/internal.ts";
import { Namespace } from "../../shared/api/kubernetes.ts";
import { isControlledBy, LABEL, mappedRoutesOf } from "../../shared/api/metadata.ts";
import { may } from "../../shared/api/permissions.ts";
import type { NetworkSettings } from "../../shared/config/networking.ts";
import {
  certificateRules,
  ensureCertificate,
  type Protection,
  protectionBy,
  tlsNotEnabled,
} from "../../shared/reconcile/certificate.ts";
import { applyChild, pruneChildren } from "../../shared/reconcile/child.ts";
import { awaitsIngress, ingressPending, ingressRules } from "../../shared/reconcile/ingress.ts";
import type { Pass } from "../../shared/reconcile/pass.ts";
import { defineReconciler } from "../../shared/reconcile/reconciler.ts";
import { httpOption, httpOptionProblem, wantsCertificates } from "../../shared/serving/exposure.ts";
import { sameJson } from "../../shared/util/json.ts";
import { buildCertificate, buildIngress, childNameOf, withPathsOf } from "./children.ts";
import { claimDomain, dropAbandonedClaim, releaseDomain } from "./claim.ts";
import { resolveRouting, withFormerRoutes } from "./routing.ts";
import { TARGET_KINDS } from "./target.ts";

export const domainMapping = defineReconciler({
  name: "domain-mapping",
  kind: DomainMapping,
  readyWhen: ["DomainClaimed", "ReferenceResolved", "IngressReady", "CertificateProvisioned"],
  permissions: [
    may(ClusterDomainClaim, "get", "create", "delete"),
    may(Certificate, "get", "create", "update", "delete"),
    may(Ingress, "get", "list", "create", "update", "delete"),
    may(Namespace, "get"),
    ...TARGET_KINDS.map((kind) => may(kind, "get")),
  ],
  finalize: releaseDomain,
  afterDeletion: dropAbandonedClaim,

  async reconcile(pass, mapping, { status, conditions, tidyUp }) {
    const { namespace, name: domain } = mapping.metadata;
    if (awaitsIngress(mapping)) conditions.set("IngressReady", ingressPending);
    const live = await pass.api.get(Ingress, namespace, childNameOf(mapping));
    const own = live && isControlledBy(live, mapping) ? live : undefined;
    const { network } = await pass.settings();
    const reachedBy = (scheme: string): void => {
      status.url = `${scheme}://${domain}`;
      status.address = { url: status.url };
    };
    if (!status.url) reachedBy(network.externalScheme);

    const claim = await claimDomain(pass, mapping, own !== undefined);
    conditions.set("DomainClaimed", claim);
    if (claim.status !== "True") return keepFollowing(pass, mapping, own);

    const protection = await protect(pass, mapping, network).catch(async (error: unknown) => {
      await keepFollowing(pass, mapping, own);
      throw error;
    });
    conditions.set("CertificateProvisioned", protection.verdict);
    reachedBy(protection.scheme);

    const { verdict, refResolved, paths, labels } = await resolveRouting(pass, mapping, own);
    conditions.set("ReferenceResolved", verdict);
    if (!paths) return;

    const trouble = httpOptionProblem(mapping);
    if (trouble) {
      conditions.set("IngressReady", failed("ErrorConfig", trouble));
      return keepFollowing(pass, mapping, own);
    }
    const routing = withFormerRoutes(mapping, { paths, labels }, own);
    const desired = buildIngress(mapping, protection, network, pass.profile.ingressClass, routing);
    const ingress = await applyChild(pass, mapping, ingressRules(DomainMapping), desired, live);
    // An Ingress that leads to a former target says nothing about this spec.
    if (refResolved) conditions.set("IngressReady", currentReadiness(ingress) ?? ingressPending);
    if (mapping.spec?.tls && isReady(ingress)) tidyUp(() => dropCertificate(pass, mapping));
  },
});

/** Trouble with a mapping must not keep a release or a rollback from a domain that is being served. */
async function keepFollowing(pass: Pass, mapping: DomainMapping, live: Ingress | undefined): Promise<void> {
  if (!live || mappedRoutesOf(live).length === 0) return;
  const { paths, labels } = await resolveRouting(pass, mapping, live);
  const routes = mappedRoutesOf({ metadata: { name: "", labels } });
  const sameTarget = labels[LABEL.mappedRoute] === live.metadata.labels?.[LABEL.mappedRoute];
  if (!paths || !sameTarget || routes.some((route) => !mappedRoutesOf(live).includes(route))) return;
  const followed = withPathsOf(live, mapping.metadata.name, paths);
  if (sameJson(followed.spec, live.spec)) return;
  await pass.confirmUnchanged(DomainMapping, mapping);
  await pass.api.update(Ingress, followed);
}

/** cert-manager would go on renewing it, perhaps into the very Secret that the user now fills. */
async function dropCertificate(pass: Pass, mapping: DomainMapping): Promise<void> {
  const live = await pass.api.get(Certificate, mapping.metadata.namespace, childNameOf(mapping));
  if (live) await pruneChildren(pass, mapping, certificateRules(DomainMapping), [live]);
}

/** By the mapping's own Secret, else by a Certificate, else not at all. */
async function protect(pass: Pass, mapping: DomainMapping, network: NetworkSettings): Promise<Protection> {
  const { name: domain, namespace } = mapping.metadata;
  if (mapping.spec?.tls) {
    const tls = { hosts: [domain], secretName: mapping.spec.tls.secretName, secretNamespace: namespace };
    return {
      verdict: { status: "True", reason: "CertificateExternallyProvided" },
      scheme: "https",
      tls,
      challenges: [],
    };
  }
  if (!wantsCertificates(mapping, network))
    return { verdict: tlsNotEnabled, scheme: network.externalScheme, challenges: [] };
  const desired = buildCertificate(mapping, network);
  return protectionBy(
    await ensureCertificate(pass, mapping, certificateRules(DomainMapping), desired),
    domain,
    httpOption(mapping, network),
  );
}
