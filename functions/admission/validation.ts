import { LABEL } from "../../shared/api/metadata.ts";
import { isServiceName } from "../../shared/api/names.ts";
import { type Problem, problem, within } from "../../shared/api/problems.ts";
import type { ObjectMeta, Resource } from "../../shared/api/schema.ts";
import type { Configuration, Revision, RevisionTemplate, Route, Service } from "../../shared/api/serving.ts";
import { trafficProblems } from "../../shared/api/traffic.ts";
import type { Settings } from "../../shared/config/settings.ts";
import {
  defaultRevisionSpec,
  defaultServiceTraffic,
  defaultTraffic,
  sameRevisionSpec,
} from "../../shared/serving/defaults.ts";
import { sameNamedSpec } from "../../shared/serving/named-spec.ts";
import { normalTemplateMetadata } from "../../shared/serving/normal-form.ts";
import { looksRestored } from "../../shared/serving/restore.ts";
import { revisionSpecProblems } from "../../shared/serving/validation/revision-spec.ts";
import { sameJson } from "../../shared/util/json.ts";
import { ownAnnotationProblems, rolloutProblems, scalingProblems, templateAnnotationProblems } from "./annotations.ts";
import { authorProblems } from "./authors.ts";

export function* serviceProblems(service: Service, settings: Settings): Iterable<Problem> {
  yield* metadataProblems(service);
  yield* rolloutProblems(service.metadata.annotations);
  yield* templateProblems(service, settings);
  yield* trafficProblems(defaultServiceTraffic(service.spec?.traffic), "Service");
}

export function* configurationProblems(configuration: Configuration, settings: Settings): Iterable<Problem> {
  yield* metadataProblems(configuration);
  yield* ownerLabelProblems(configuration.metadata, LABEL.service, "Service");
  yield* templateProblems(configuration, settings);
}

export function* routeProblems(route: Route): Iterable<Problem> {
  yield* metadataProblems(route);
  yield* ownerLabelProblems(route.metadata, LABEL.service, "Service");
  yield* rolloutProblems(route.metadata.annotations);
  yield* trafficProblems(defaultTraffic(route.spec?.traffic), "Route");
}

export function* revisionProblems({ metadata, spec }: Revision, settings: Settings): Iterable<Problem> {
  yield* nameProblems(metadata);
  yield* ownerLabelProblems(metadata, LABEL.configuration, "Configuration");
  yield* scalingProblems(metadata.annotations, settings.autoscaler);
  yield* within("spec", revisionSpecProblems(defaultRevisionSpec(spec, metadata, settings), settings));
}

export function* revisionChangeProblems(revision: Revision, old: Revision): Iterable<Problem> {
  // Tools find the field at the end of the message, where Knative has it.
  const advice = "Edit the template of its Service or Configuration instead. Immutable field: spec";
  if (!sameJson(revision.spec, old.spec)) yield problem("spec", `cannot change. ${advice}`);
}

export function* templateChangeProblems(
  object: Configuration,
  old: Configuration,
  settings: Settings,
): Iterable<Problem> {
  yield* authorProblems(object, old);
  const [template, before] = [object.spec?.template, old.spec?.template];
  const name = template?.metadata?.name;
  if (name && name === before?.metadata?.name && !sameTemplate(template, before, object.metadata, settings)) {
    yield problem("spec.template.metadata.name", `the template has changed, so it needs a name other than "${name}"`);
  }
}

export function sameTemplate(
  a: RevisionTemplate | undefined,
  b: RevisionTemplate | undefined,
  parent: ObjectMeta,
  settings: Settings,
): boolean {
  return (
    sameJson(normalTemplateMetadata(a?.metadata), normalTemplateMetadata(b?.metadata)) &&
    (a?.metadata?.name ? sameNamedSpec : sameRevisionSpec)(a?.spec, b?.spec, parent, settings)
  );
}

function* metadataProblems({ metadata }: Resource): Iterable<Problem> {
  yield* nameProblems(metadata);
  yield* ownAnnotationProblems(metadata.annotations);
}

function* ownerLabelProblems(metadata: ObjectMeta, label: string, owner: string): Iterable<Problem> {
  // A restore drops the owners, and must be able to put the children back for `knap adopt`.
  if (looksRestored({ metadata })) return;
  const { labels, ownerReferences } = metadata;
  const claimed = labels?.[label];
  if (claimed !== undefined && !ownerReferences?.some(({ kind, name }) => kind === owner && name === claimed)) {
    yield problem(`metadata.labels.${label}`, `is only for what the ${owner} "${claimed}" owns`);
  }
}

export function* nameProblems({ name, generateName }: { name?: string; generateName?: unknown }): Iterable<Problem> {
  const rule = "must start with a letter and have at most 63 lower-case letters, digits and dashes";
  if (generateName && !isServiceName(String(generateName).replace(/(?<=.)-$/, "a"))) {
    yield problem("metadata.generateName", `"${generateName}" ${rule}`);
  } else if (name && !isServiceName(name)) yield problem("metadata.name", `"${name}" ${rule}`);
}

function* templateProblems(
  { metadata, spec: { template } = {} }: Configuration,
  settings: Settings,
): Iterable<Problem> {
  const { name = "", annotations } = template?.metadata ?? {};
  if (name && !name.startsWith(`${metadata.name}-`)) {
    yield problem(
      "spec.template.metadata.name",
      metadata.generateName ? "cannot be set beside generateName" : `must start with "${metadata.name}-"`,
    );
  }
  yield* within("spec.template", nameProblems(template?.metadata ?? {}));
  yield* within("spec.template", templateAnnotationProblems(annotations, settings.autoscaler));
  yield* within(
    "spec.template.spec",
    revisionSpecProblems(defaultRevisionSpec(template?.spec, metadata, settings), settings),
  );
}
