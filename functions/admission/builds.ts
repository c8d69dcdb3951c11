// knap creates a build with its own permissions, so admission makes sure that the author has them too.

import { controllerOf } from "../../shared/api/metadata.ts";
import { may, type Permission } from "../../shared/api/permissions.ts";
import { type Problem, problem } from "../../shared/api/problems.ts";
import { groupOf, isKind, type Resource, resourceName } from "../../shared/api/schema.ts";
import { type Configuration, type RevisionTemplate, Service } from "../../shared/api/serving.ts";
import type { KnapSettings } from "../../shared/config/knap.ts";
import type { ClusterApi } from "../../shared/ports/cluster.ts";
import { SubjectAccessReview } from "../../shared/serving/access.ts";
import { BUILD, buildIn } from "../../shared/serving/builds.ts";
import { definedEntries, sameJson, unlessEmpty } from "../../shared/util/json.ts";
import type { Submission } from "./policy.ts";

const PATH = `metadata.annotations.${BUILD.annotation}`;

export function buildPermissions({ buildKinds }: KnapSettings): Permission[] {
  return buildKinds.length > 0 ? [may(SubjectAccessReview, "create"), may(Service, "get")] : [];
}

export function templateWithBuildHash({
  object,
  old,
  settings,
}: Submission<Configuration>): RevisionTemplate | undefined {
  const template = object.spec?.template;
  const build = buildIn(object.metadata.annotations, settings.knap);
  // A build that is no longer allowed keeps its hash, so that an unrelated edit makes no Revision.
  const hash = build && "problem" in build ? hashIn(old?.spec?.template) : build?.hash;
  if (hash === hashIn(template)) return template;
  const { annotations: given, ...rest } = template?.metadata ?? {};
  const annotations = unlessEmpty(definedEntries({ ...given, [BUILD.hash]: hash }));
  return { ...template, metadata: annotations ? { ...rest, annotations } : unlessEmpty(rest) };
}

export async function buildProblems(submission: Submission<Configuration>, api: ClusterApi): Promise<Problem[]> {
  const { object, old, namespace, user, settings } = submission;
  const build = buildIn(object.metadata.annotations, settings.knap);
  if (!build) return [];
  if (old && sourceOf(old) === sourceOf(object) && sameJson(old.spec?.template, object.spec?.template)) return [];
  if ("problem" in build) return [problem(PATH, build.problem)];
  if (await repeatsItsService(submission, api)) return [];

  const { username, uid, groups, extra } = user;
  const { kind } = build;
  const version = kind.apiVersion.split("/").at(-1);
  const resourceAttributes = { verb: "create", group: groupOf(kind), version, resource: kind.plural, namespace };
  const spec = { user: username, uid, groups, extra, resourceAttributes };
  const { status } = await api.create(SubjectAccessReview, { metadata: { name: "" }, spec });
  if (status?.allowed) return [];
  return [
    problem(
      PATH,
      `"${username}" may not create ${resourceName(kind)} in ${namespace}, and so cannot ask for this build`,
    ),
  ];
}

/** Anyone can write an owner reference, so the Service itself has to confirm it. */
async function repeatsItsService({ object, namespace }: Submission<Configuration>, api: ClusterApi): Promise<boolean> {
  const owner = controllerOf(object);
  if (object.kind !== "Configuration" || !owner || !isKind(Service, owner) || owner.name !== object.metadata.name)
    return false;
  const service = await api.get(Service, namespace, owner.name);
  // Admission is not asked about a Service that is being deleted, so its word is worth nothing.
  if (!service || service.metadata.deletionTimestamp) return false;
  return service.metadata.uid === owner.uid && sourceOf(service) === sourceOf(object);
}

function sourceOf({ metadata }: Resource): string | undefined {
  return metadata.annotations?.[BUILD.annotation];
}

function hashIn(template: RevisionTemplate | undefined): string | undefined {
  return template?.metadata?.annotations?.[BUILD.hash];
}
