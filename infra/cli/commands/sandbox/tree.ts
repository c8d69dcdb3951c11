import { HTTPRoute } from "../../../../shared/api/gateway.ts";
import { kindsWhere } from "../../../../shared/api/kinds.ts";
import { Deployment } from "../../../../shared/api/kubernetes.ts";
import { isControlledBy } from "../../../../shared/api/metadata.ts";
import type { Kind, Resource } from "../../../../shared/api/schema.ts";
import type { ClusterApi } from "../../../../shared/ports/cluster.ts";
import { nodeOf, type TreeNode } from "../explain/tree.ts";

/** In the order in which an owner's children are drawn. */
const KINDS = new Set<Kind>([Deployment, ...kindsWhere(() => true), HTTPRoute]);

/** The objects that each of `roots` owns, as they are now. A sandbox is small enough to be read whole. */
export async function readTrees(api: ClusterApi, roots: Resource[]): Promise<TreeNode[]> {
  const objects = (await Promise.all([...KINDS].map((kind) => api.list(kind, undefined)))).flat();
  const grow = (owner: Resource): TreeNode =>
    nodeOf(owner, objects.filter((object) => isControlledBy(object, owner)).map(grow));
  return roots.flatMap((root) => objects.filter(({ metadata }) => metadata.uid === root.metadata.uid).map(grow));
}
