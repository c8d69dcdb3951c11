import { conditionOf, isObserved } from "../../shared/api/conditions.ts";
import { HTTPRoute } from "../../shared/api/gateway.ts";
import { Ingress, PodAutoscaler, ServerlessService, VIA_ACTIVATOR } from "../../shared/api/internal.ts";
import { Deployment } from "../../shared/api/kubernetes.ts";
import { isControlledBy } from "../../shared/api/metadata.ts";
import type { Kind, KnativeResource, Resource } from "../../shared/api/schema.ts";
import { Configuration, Revision, Route, Service } from "../../shared/api/serving.ts";
import type { ClusterApi } from "../../shared/port.ts";

export interface TreeNode {
  title: string;
  state: "ready" | "waiting" | "failed";
  note: string;
  /** The whole account of what is wrong. */
  message?: string;
  children: TreeNode[];
}

type Summary = Omit<TreeNode, "title" | "children">;
type Entry = Summary & { object: Resource };

function byReadiness(object: KnativeResource, whenReady = ""): Summary {
  const { status, reason = "", message } = (isObserved(object) && conditionOf(object)) || {};
  if (status === "True") return { state: "ready", note: whenReady };
  return { state: status === "False" ? "failed" : "waiting", note: reason, message };
}

function summariseAutoscaler(autoscaler: PodAutoscaler): Summary {
  // Resting at zero is its job, though Knative reports that as not Ready.
  return conditionOf(autoscaler)?.reason === "NoTraffic"
    ? { state: "ready", note: "no traffic" }
    : byReadiness(autoscaler);
}

function summariseAddress(address: ServerlessService): Summary {
  const held =
    conditionOf(address, VIA_ACTIVATOR)?.status === "True" && conditionOf(address)?.reason === "NoHealthyBackends";
  return held ? { state: "ready", note: "the activator holds requests" } : byReadiness(address);
}

function summariseDeployment({ spec: { replicas = 0 }, status: { readyReplicas = 0 } = {} }: Deployment): Summary {
  return { state: readyReplicas >= replicas ? "ready" : "waiting", note: `${readyReplicas}/${replicas} pods` };
}

function summariseRoute(route: Route): Summary {
  const shares = route.status?.traffic?.map(({ percent, revisionName }) => `${percent}% ${revisionName}`);
  return byReadiness(route, shares?.join(", "));
}

/** The objects that each of `roots` owns, as they are now. */
export async function readTrees(api: ClusterApi, roots: Resource[]): Promise<TreeNode[]> {
  const read = async <T extends Resource>(kind: Kind<T>, summarise: (object: T) => Summary): Promise<Entry[]> =>
    (await api.list(kind, undefined)).map((object) => ({ object, ...summarise(object) }));
  const lists = await Promise.all([
    read(Service, (service) => byReadiness(service, service.status?.url)),
    read(Configuration, byReadiness),
    read(Revision, byReadiness),
    read(Deployment, summariseDeployment),
    read(PodAutoscaler, summariseAutoscaler),
    read(ServerlessService, summariseAddress),
    read(Route, summariseRoute),
    read(Ingress, byReadiness),
    read(HTTPRoute, ({ status }) => ({ state: status?.parents?.length ? "ready" : "waiting", note: "" })),
  ]);
  const entries = lists.flat();
  const grow = ({ object, ...summary }: Entry): TreeNode => ({
    title: `${object.kind} ${object.metadata.name}`,
    ...summary,
    children: entries.filter((entry) => isControlledBy(entry.object, object)).map(grow),
  });
  return roots.flatMap((root) => entries.filter(({ object }) => object.metadata.uid === root.metadata.uid).map(grow));
}

export function nodesOf(trees: TreeNode[]): TreeNode[] {
  return trees.flatMap((tree) => [tree, ...nodesOf(tree.children)]);
}

const STATE_WORDS = { ready: "Ready", waiting: "waiting", failed: "FAILED" };

export function drawTrees(trees: TreeNode[]): string[] {
  const rows = (node: TreeNode, lead: string, indent: string): [string, TreeNode][] => [
    [lead + node.title, node],
    ...node.children.flatMap((child, index) =>
      index === node.children.length - 1
        ? rows(child, `${indent}└─ `, `${indent}   `)
        : rows(child, `${indent}├─ `, `${indent}│  `),
    ),
  ];
  const all = trees.flatMap((tree) => rows(tree, "", ""));
  const width = Math.max(...all.map(([label]) => label.length));
  return all.map(([label, { state, note }]) =>
    `${label.padEnd(width)}  ${STATE_WORDS[state].padEnd(7)} ${note}`.trimEnd(),
  );
}
