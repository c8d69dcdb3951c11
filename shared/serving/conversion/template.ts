// The old forms of a Configuration's spec and of a Revision's.

import { podSpec } from "../../api/pod.ts";
import type { StringMap } from "../../util/json.ts";
import { BUILD } from "../builds.ts";
import { yamlText } from "./print.ts";
import type { SourceField } from "./source-field.ts";
import { type Fields, meaningOf } from "./verbatim.ts";

/** A v1 spec, and the annotations that stand for what it has no field for. */
export interface Converted {
  spec: Fields;
  annotations?: StringMap;
}

export const CONFIGURATION_FIELDS = ["generation", "build", "revisionTemplate", "template"];

const TIMEOUTS = ["timeoutSeconds", "responseStartTimeoutSeconds", "idleTimeoutSeconds"];
const REVISION_FIELDS = [...Object.keys(podSpec.shape), "containerConcurrency", ...TIMEOUTS];
const BUILD_REFERENCES = ["buildName", "buildRef"];
const OLD_REVISION_FIELDS = ["generation", "servingState", "concurrencyModel", "container", ...BUILD_REFERENCES];

export function dropGeneration(spec: SourceField): void {
  spec.at("generation").drop("the API server counts generations");
}

/** `siblings` are the fields beside a Configuration's own that the caller deals with. */
export function convertConfiguration(spec: SourceField, siblings: string[] = []): Converted {
  spec.keep([], [...CONFIGURATION_FIELDS, ...siblings]);
  dropGeneration(spec);
  const [old, current] = [spec.at("revisionTemplate"), spec.at("template")];
  if (old.present && current.present) old.refuse("cannot stand beside template; keep one");
  const template = old.present ? old : current;
  if (!template.present) {
    spec.refuse("needs revisionTemplate or template");
    return { spec: {} };
  }
  return {
    spec: { template: { ...template.keep(["metadata"], ["spec"]), spec: convertRevision(template.at("spec")).spec } },
    annotations: buildAnnotation(spec.at("build")),
  };
}

function buildAnnotation(build: SourceField): StringMap {
  if (!build.present) return {};
  const given = build.fields();
  // Before a build could be of any kind, the field held the spec of a Knative Build.
  const object =
    "kind" in given || "apiVersion" in given
      ? given
      : { apiVersion: "build.knative.dev/v1alpha1", kind: "Build", spec: given };
  const { apiVersion, kind } = object;
  if (typeof apiVersion !== "string" || typeof kind !== "string") build.refuse("needs both apiVersion and kind");
  else
    build.note(
      `is now the annotation ${BUILD.annotation}; build-kinds in config-knap must list ${kind} of ${apiVersion}`,
    );
  return { [BUILD.annotation]: yamlText(object) };
}

export function convertRevision(spec: SourceField): Converted {
  const kept = spec.keep(REVISION_FIELDS, OLD_REVISION_FIELDS);
  dropGeneration(spec);
  const state = spec.at("servingState");
  if (state.value === "Retired") state.refuse("v1 cannot retire a Revision; remove the field, or the Revision");
  else state.drop("the autoscaler decides whether a Revision has pods");
  for (const reference of BUILD_REFERENCES.map((field) => spec.at(field))) {
    if (!reference.present || reference.value === "") continue;
    reference.refuse(
      `v1 cannot wait for a build made elsewhere; put the build itself in the annotation ${BUILD.annotation}`,
    );
  }
  return { spec: { ...kept, ...concurrencyOf(spec), ...containersOf(spec) } };
}

function containersOf(spec: SourceField): Fields {
  const [one, many] = [spec.at("container"), spec.at("containers").items()];
  if (one.present && many.length > 0) one.refuse("cannot stand beside containers; keep one");
  if (!one.present && many.length === 0) spec.refuse("needs container or containers");
  return one.present ? { containers: [one.fields()] } : {};
}

function concurrencyOf(spec: SourceField): Fields {
  const model = spec.at("concurrencyModel");
  const limit = meaningOf(spec.at("containerConcurrency").value);
  if (!model.present || model.value === "") return {};
  if (model.value !== "Single" && model.value !== "Multi") model.refuse("must be Single or Multi");
  else if (limit && (limit === 1) !== (model.value === "Single"))
    model.refuse("contradicts containerConcurrency; keep one");
  // Multi is spelt out as 0, since a cluster's default may be another number.
  return limit ? {} : { containerConcurrency: model.value === "Single" ? 1 : 0 };
}
