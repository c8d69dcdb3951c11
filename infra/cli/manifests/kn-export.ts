// What `kn service export` writes by default: a Service, and the older Revisions that its traffic names.
import { z } from "zod";
import { ANNOTATION, LABEL } from "../../../shared/api/metadata.ts";
import { parseAs } from "../../../shared/api/problems.ts";
import { objectMeta } from "../../../shared/api/schema.ts";
import { Service } from "../../../shared/api/serving.ts";
import { omitKeys, sameJson, unlessEmpty, withoutNulls } from "../../../shared/util/json.ts";
import type { FoundObject } from "./manifests.ts";

const body = z.record(z.string(), z.unknown());
const template = z.looseObject({ metadata: objectMeta.optional(), spec: body });
const service = z.looseObject({ metadata: body, spec: z.looseObject({ template }) });
const exported = z.object({
  spec: z.object({ service, revisions: z.array(z.object({ metadata: objectMeta, spec: body })).default([]) }),
});

const WRITTEN_ON_REVISIONS: string[] = [...Object.values(LABEL), ANNOTATION.routes, ANNOTATION.routingStateModified];

export function isExport({ apiVersion, kind }: FoundObject["object"]): boolean {
  return kind === "Export" && apiVersion.startsWith("client.knative.dev/");
}

/** The Service once for each Revision and then as it is, since only a Service can make its Revisions. */
export function replayOf({ path, object }: FoundObject): FoundObject[] {
  const { service, revisions } = parseAs(exported, withoutNulls(object), "this export from kn cannot be read: ").spec;
  const latest = { ...service, apiVersion: Service.apiVersion, kind: Service.kind };
  const older = revisions.map(({ metadata, spec }, index) => {
    const [labels, annotations] = [metadata.labels, metadata.annotations].map((keys) =>
      unlessEmpty(omitKeys(keys, (key) => WRITTEN_ON_REVISIONS.includes(key))),
    );
    const template = { metadata: { name: metadata.name, labels, annotations }, spec };
    return { path: [...path, "spec", "revisions", index], object: { ...latest, spec: { template } } };
  });
  // A template with no name may have made the last of them. Under a new number, it could collide with that one.
  const { metadata, spec } = service.spec.template;
  const last = revisions.at(-1);
  const name = metadata?.name || (last && sameJson(last.spec, spec) ? last.metadata.name : undefined);
  const named = { ...service.spec.template, metadata: { ...metadata, name } };
  return [
    ...older.filter(({ object }) => object.spec.template.metadata.name !== name),
    { path: [...path, "spec", "service"], object: { ...latest, spec: { ...service.spec, template: named } } },
  ];
}
