import { describeProblems } from "../../../shared/api/problems.ts";
import { groupOf, type Kind, type Resource } from "../../../shared/api/schema.ts";
import { type Profile, standalone } from "../../../shared/config/profile.ts";
import type { ClusterApi } from "../../../shared/ports/cluster.ts";
import type { AdmissionFunction, Decision, Stage } from "../../../shared/reconcile/admission.ts";
import { SubjectAccessReview } from "../../../shared/serving/access.ts";
import { ApiError } from "../../../shared/util/errors.ts";
import { type Difference, isRecord } from "../../../shared/util/json.ts";
import { MemoryCluster } from "./cluster.ts";

/** An in-memory cluster that asks the admission function about every write, as an API server would. */
export function clusterWithAdmission(admission: AdmissionFunction): MemoryCluster {
  const cluster: MemoryCluster = new MemoryCluster({
    async admit(kind, object, old) {
      const { problems = [] } = await admit(admission, cluster, { kind, object, old, username: "admin" });
      if (problems.length > 0) throw new ApiError(400, "BadRequest", describeProblems(problems));
      return object;
    },
  });
  return cluster;
}

interface Write {
  kind: Kind;
  object: Resource;
  old: Resource | undefined;
  username: string;
}

/** Both stages of admission. The defaults are put into the object itself. */
export async function admit(
  admission: AdmissionFunction,
  cluster: ClusterApi,
  { kind, object, old, username }: Write,
  profile: Profile = standalone,
): Promise<Decision> {
  const ask = (stage: Stage): Promise<Decision> =>
    admission.decide(
      asAdministrator(cluster),
      stage,
      {
        uid: "",
        kind: { group: groupOf(kind), kind: kind.kind },
        namespace: object.metadata.namespace,
        userInfo: { username },
        object,
        oldObject: old,
      },
      profile,
    );
  const { problems = [], changes = [] } = await ask("defaulting");
  if (problems.length > 0) return { problems };
  for (const change of changes) apply(object, change);
  return ask("validation");
}

/** The cluster has no authorizer, and its one user may do anything. */
function asAdministrator(cluster: ClusterApi): ClusterApi {
  return {
    get: (...args) => cluster.get(...args),
    list: (...args) => cluster.list(...args),
    create: async (kind, object, options) =>
      kind.kind === SubjectAccessReview.kind
        ? { ...object, status: { allowed: true } }
        : cluster.create(kind, object, options),
    update: (...args) => cluster.update(...args),
    updateStatus: (...args) => cluster.updateStatus(...args),
    delete: (...args) => cluster.delete(...args),
  };
}

function apply(object: Resource, { path, value }: Difference): void {
  const parent = path.slice(0, -1).reduce<unknown>((node, step) => (isRecord(node) ? node[step] : undefined), object);
  if (isRecord(parent)) parent[path.at(-1) ?? ""] = value;
}
