// What an Ingress may ask for and neither an HTTPRoute nor a VirtualService can give.
import { failed, satisfied, type Verdict } from "../../shared/api/conditions.ts";
import type { Ingress } from "../../shared/api/internal.ts";
import type { Site } from "../../shared/api/sites.ts";

/** Certificates and redirects belong to a gateway's listeners, which knap does not write. */
export function tlsVerdict({ spec }: Ingress, sites: Site[]): Verdict {
  const secured = spec?.tls?.flatMap(({ hosts = [] }) => hosts) ?? [];
  if (spec?.tls?.length) {
    const message = `knap does not put certificates on a gateway, so ${secured.join(", ") || "every host"} is routed without spec.tls. Set up TLS on the gateway itself and stop asking for it here, or use another ingress class.`;
    return failed("TLSNotSupported", message);
  }
  if (spec?.httpOption === "Redirected" && sites.some(({ side }) => side === "external")) {
    const message =
      "knap does not redirect HTTP to HTTPS, so plain HTTP is routed despite spec.httpOption. Redirect on the gateway itself and stop asking for it here, or use another ingress class.";
    return failed("RedirectNotSupported", message);
  }
  return satisfied;
}

export function namedPort({ paths }: Site): Verdict | undefined {
  const split = paths.flatMap(({ splits = [] }) => splits).find(({ servicePort }) => !/^\d+$/.test(`${servicePort}`));
  const message = `The port of the backend "${split?.serviceName}" must be given by number.`;
  return split && failed("PortNotSupported", message);
}
