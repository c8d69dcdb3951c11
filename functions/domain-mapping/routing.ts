// All that a mapping serves: its path prefixes, and then its `spec.ref`.
import { combined, currentReadiness, failed, satisfied, type Verdict } from "../../shared/api/conditions.ts";
import type { DomainMapping } from "../../shared/api/domains.ts";
import { type Ingress, type IngressPath, isChallenge } from "../../shared/api/internal.ts";
import { CoreService } from "../../shared/api/kubernetes.ts";
import { ANNOTATION, LABEL, mappedRoutesOf, PATH_ROUTE_PREFIX } from "../../shared/api/metadata.ts";
import type { Pass } from "../../shared/reconcile/pass.ts";
import { pathPrefixesOf } from "../../shared/serving/path-prefixes.ts";
import { definedEntries, omitKeys, type StringMap, sameJson } from "../../shared/util/json.ts";
import { resolveRef, resolveTarget } from "./target.ts";

export interface Routing {
  /** ReferenceResolved. */
  verdict: Verdict;
  /** Whether `spec.ref` leads anywhere now. */
  refResolved: boolean;
  /** Undefined while `spec.ref` has never led anywhere. */
  paths: IngressPath[] | undefined;
  /** Those that name the Routes which the paths are copied from. */
  labels: StringMap;
}

/** A part whose target is missing keeps its last good routing, and the others go on following theirs. */
export async function resolveRouting(pass: Pass, mapping: DomainMapping, live: Ingress | undefined): Promise<Routing> {
  const served = servedPaths(live, mapping.metadata.name);
  const last = (prefix: string | undefined): IngressPath[] => served.filter(({ path }) => path === prefix);
  const liveLabels = live?.metadata.labels;

  const ref = await resolveRef(pass, mapping);
  const main = "paths" in ref ? ref : { paths: last(undefined), route: liveLabels?.[LABEL.mappedRoute] };

  const prefixes = pathPrefixesOf(mapping);
  const [verdicts, paths, routes]: [Verdict[], IngressPath[], string[]] = [[], [], []];
  if (typeof prefixes === "string") {
    verdicts.push(failed("ErrorConfig", `The annotation ${ANNOTATION.paths} ${prefixes}.`));
    paths.push(...served.filter(({ path }) => path));
  }
  for (const { prefix, name } of typeof prefixes === "string" ? [] : prefixes) {
    // A Knative Service, a Route and a tag each have a placeholder of their name.
    const target = await resolveTarget(pass, mapping, CoreService, name);
    if ("paths" in target) {
      paths.push(...target.paths.map((path) => ({ ...path, path: prefix })));
      if (target.route) routes.push(target.route);
    } else {
      verdicts.push({ ...target, message: `For ${prefix}: ${target.message}` });
      paths.push(...last(prefix));
    }
  }
  return {
    verdict: combined(["paths" in ref ? satisfied : ref, ...verdicts]),
    refResolved: "paths" in ref,
    paths: main.paths.length > 0 ? [...paths, ...main.paths] : undefined,
    labels: definedEntries({
      ...omitKeys(liveLabels, (key) => verdicts.length === 0 || !key.startsWith(PATH_ROUTE_PREFIX)),
      ...labelsFor(routes),
      [LABEL.mappedRoute]: main.route,
    }),
  };
}

/** A Route keeps its Revisions for the Ingresses that name it, so one that is being left is named until the gateway has switched. */
export function withFormerRoutes(
  { metadata }: DomainMapping,
  { paths, labels }: { paths: IngressPath[]; labels: StringMap },
  live: Ingress | undefined,
): { paths: IngressPath[]; labels: StringMap } {
  if (!live) return { paths, labels };
  const answered = (currentReadiness(live)?.status ?? "Unknown") !== "Unknown";
  if (answered && sameJson(servedPaths(live, metadata.name), paths)) return { paths, labels };
  const routes = mappedRoutesOf({ metadata: { name: "", labels } });
  return {
    paths,
    labels: { ...labels, ...labelsFor(mappedRoutesOf(live).filter((route) => !routes.includes(route))) },
  };
}

function labelsFor(routes: string[]): StringMap {
  return Object.fromEntries(routes.map((route) => [`${PATH_ROUTE_PREFIX}${route}`, "true"]));
}

function servedPaths(ingress: Ingress | undefined, domain: string): IngressPath[] {
  const rule = ingress?.spec?.rules?.find(({ hosts }) => hosts?.includes(domain));
  return rule?.http?.paths?.filter((path) => !isChallenge(path)) ?? [];
}
