import { z } from "zod";
import { failedAs, satisfied, type Verdict, waiting } from "./conditions.ts";
import { condition, defineKind, fields, integer, object, opaque, resourceFields, text, texts } from "./schema.ts";

const parentRef = fields({ group: text, kind: text, namespace: text, name: text });

const httpRoute = object({
  ...resourceFields,
  spec: fields({ parentRefs: z.array(parentRef), hostnames: texts, rules: z.array(opaque) }).optional(),
  status: fields({
    parents: z
      .array(
        fields({
          parentRef,
          controllerName: text,
          conditions: z.array(condition.extend({ observedGeneration: integer.optional() })),
        }),
      )
      .nullable(),
  }).optional(),
});
export type HTTPRoute = z.infer<typeof httpRoute>;
export const HTTPRoute = defineKind("gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes", httpRoute);

const gateway = object({
  ...resourceFields,
  spec: fields({ listeners: z.array(fields({ port: integer, protocol: text })) }).optional(),
  status: fields({
    addresses: z.array(fields({ value: text })),
    conditions: z.array(condition.extend({ observedGeneration: integer.optional() })),
  }).optional(),
});
export type Gateway = z.infer<typeof gateway>;
export const Gateway = defineKind(HTTPRoute.apiVersion, "Gateway", "gateways", gateway);

/** What the route's own gateway says of its current generation. */
export function acceptanceOf({ metadata, spec, status }: HTTPRoute): Verdict {
  const { namespace, name } = spec?.parentRefs?.[0] ?? {};
  const answers = (status?.parents ?? [])
    .filter(({ parentRef }) => parentRef?.name === name && (parentRef?.namespace ?? metadata.namespace) === namespace)
    .flatMap(({ conditions = [] }) => conditions)
    .filter(({ observedGeneration }) => observedGeneration === metadata.generation);
  const [accepted, resolved] = ["Accepted", "ResolvedRefs"].map((type) =>
    answers.find((answer) => answer.type === type),
  );
  const [gateway, route] = [`Gateway ${namespace}/${name}`, `HTTPRoute "${metadata.name}"`];

  if (accepted?.status === "False" && accepted.reason !== "Pending") {
    return failedAs({ ...accepted, message: `${gateway} refuses ${route}: ${accepted.message || accepted.reason}` });
  }
  if (accepted?.status !== "True") return waiting("HTTPRouteNotReady", `${gateway} has not accepted ${route} yet.`);
  // A backend that the gateway has not seen yet is a wait, not a failure.
  if (resolved && resolved.status !== "True") {
    const fix = resolved.reason === "RefNotPermitted" ? " (the backend's namespace needs a ReferenceGrant)" : "";
    return waiting(
      "HTTPRouteNotReady",
      `${gateway} cannot reach a backend of ${route}: ${resolved.message || resolved.reason}${fix}`,
    );
  }
  return satisfied;
}
