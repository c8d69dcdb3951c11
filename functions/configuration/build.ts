import { failed, READY } from "../../shared/api/conditions.ts";
import { childMetadata } from "../../shared/api/metadata.ts";
import { childName } from "../../shared/api/names.ts";
import type { Resource } from "../../shared/api/schema.ts";
import { Configuration } from "../../shared/api/serving.ts";
import { ChildError, type ChildRules, createChild, requireOwnership } from "../../shared/reconcile/child.ts";
import type { Pass } from "../../shared/reconcile/pass.ts";
import { BUILD, type BuildReference, buildIn } from "../../shared/serving/builds.ts";

/** The build for a Revision that is about to be made, if one is asked for. Any with the same hash will do. */
export async function ensureBuild(pass: Pass, configuration: Configuration): Promise<BuildReference | undefined> {
  const { namespace, name: ownName, annotations } = configuration.metadata;
  const build = buildIn(annotations, (await pass.settings()).knap);
  if (!build) return undefined;
  if ("problem" in build)
    throw new ChildError(READY, failed("RevisionFailed", `The annotation ${BUILD.annotation}: ${build.problem}.`));

  const { kind, manifest, hash } = build;
  const rules: ChildRules<Resource> = {
    owner: Configuration,
    kind,
    condition: READY,
    refusalReason: "RevisionFailed",
    announce: true,
  };
  const name = childName(ownName, `-build-${hash.slice(0, 8)}`);
  const labels = { [BUILD.hash]: hash };
  const reusable = (await pass.api.list(kind, namespace, labels, { unreadable() {} })).find(
    ({ metadata }) => !metadata.deletionTimestamp,
  );
  const holder = reusable ? undefined : await pass.api.get(kind, namespace, name);
  if (holder) requireOwnership(configuration, rules, holder);

  const metadata = childMetadata(
    configuration,
    name,
    { ...manifest.metadata?.labels, ...labels },
    manifest.metadata?.annotations ?? {},
  );
  const chosen = reusable ?? holder ?? (await createChild(pass, rules, { ...manifest, metadata }));
  return { apiVersion: kind.apiVersion, kind: kind.kind, name: chosen.metadata.name };
}
