// Turns one object of an older serving.knative.dev version into the current one.
import { DomainMapping } from "../../api/domains.ts";
import { ANNOTATION } from "../../api/metadata.ts";
import { groupOf, type Kind } from "../../api/schema.ts";
import { Configuration, Revision, Route, Service } from "../../api/serving.ts";
import { ownField, type StringMap } from "../../util/json.ts";
import { type Remark, SourceField } from "./source-field.ts";
import {
  CONFIGURATION_FIELDS,
  type Converted,
  convertConfiguration,
  convertRevision,
  dropGeneration,
} from "./template.ts";
import { convertTraffic, pinnedTraffic, releaseTraffic, runLatestTraffic } from "./traffic.ts";
import type { Fields } from "./verbatim.ts";

export interface Conversion {
  /** The very object that was given, if it needs no conversion. Of no use if a remark is a refusal. */
  object: Fields;
  remarks: Remark[];
}

const GROUP = groupOf(Service);
const OLD_VERSIONS = [`${GROUP}/v1alpha1`, `${GROUP}/v1beta1`];

const CONVERTERS: [Kind, (spec: SourceField) => Converted][] = [
  [Service, convertService],
  [Configuration, convertConfiguration],
  [Revision, convertRevision],
  [Route, convertRoute],
  [DomainMapping, (spec) => ({ spec: spec.fields() })],
];

const MODES = { runLatest: runLatestTraffic, pinned: pinnedTraffic, release: releaseTraffic };

export function convert(object: Fields): Conversion {
  const remarks: Remark[] = [];
  const root = new SourceField(object, remarks);
  const apiVersion = String(object.apiVersion);
  const [kind, convertSpec] = CONVERTERS.find(([{ kind }]) => kind === object.kind) ?? [];
  const current = [Service.apiVersion, kind?.apiVersion].includes(apiVersion);
  // A mistyped group must not pass for someone else's.
  const group = groupOf({ apiVersion }).normalize("NFKC").trim().toLowerCase();
  if (group !== GROUP || current) return { object, remarks };
  if (!kind || !convertSpec) {
    root.at("kind").refuse(`${GROUP} has no kind "${object.kind}"`);
    return { object, remarks };
  }
  if (!OLD_VERSIONS.includes(apiVersion)) {
    root.at("apiVersion").refuse(`"${apiVersion}" is neither ${OLD_VERSIONS.join(" nor ")}`);
    return { object, remarks };
  }

  root.keep([], ["apiVersion", "kind", "metadata", "spec", "status"]);
  const { spec, annotations = {} } = convertSpec(root.at("spec"));
  root.at("status").drop("the cluster writes it");
  const metadata = annotated(root.at("metadata"), annotations);
  if (!metadata.name && !metadata.generateName) root.at("metadata").at("name").refuse("is missing");
  return { object: { apiVersion: kind.apiVersion, kind: kind.kind, metadata, spec }, remarks };
}

function annotated(metadata: SourceField, added: StringMap): Fields {
  if (Object.keys(added).length === 0) return metadata.fields();
  const place = metadata.at("annotations");
  const existing = place.fields();
  for (const [key, value] of Object.entries(added)) {
    if ((ownField(existing, key) ?? value) !== value) place.at(key).refuse("would be overwritten; remove it");
  }
  return { ...metadata.fields(), annotations: { ...existing, ...added } };
}

function convertRoute(spec: SourceField): Converted {
  spec.keep([], ["generation", "traffic"]);
  dropGeneration(spec);
  return { spec: convertTraffic(spec) };
}

function convertService(spec: SourceField): Converted {
  const modeNames = [...Object.keys(MODES), "manual"];
  const [name, ...rivals] = modeNames.filter((mode) => spec.at(mode).present);
  const inline = [...CONFIGURATION_FIELDS, "traffic"];
  if (!name) {
    const { spec: configuration, annotations } = convertConfiguration(spec, ["traffic", ...modeNames]);
    return { spec: { ...configuration, ...convertTraffic(spec) }, annotations };
  }

  spec.keep([], [...modeNames, ...inline]);
  dropGeneration(spec);
  for (const rival of [...rivals, ...inline.filter((field) => field !== "generation")]) {
    if (spec.at(rival).present) spec.at(rival).refuse(`cannot stand beside ${name}; keep one`);
  }
  const mode = spec.at(name);
  const trafficOf = ownField(MODES, name);
  if (!trafficOf) {
    mode.keep([]);
    mode.note(`is now the annotation ${ANNOTATION.manual}; v1 also needs spec.template, so copy the Configuration's`);
    return { spec: {}, annotations: { [ANNOTATION.manual]: "true" } };
  }
  const traffic = trafficOf(mode);
  const { spec: configuration, annotations } = convertConfiguration(mode.at("configuration"));
  return { spec: { ...configuration, traffic }, annotations };
}
