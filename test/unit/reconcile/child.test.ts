import { describe } from "vitest";
import { satisfied } from "../../../shared/api/conditions.ts";
import { childMetadata } from "../../../shared/api/metadata.ts";
import { may } from "../../../shared/api/permissions.ts";
import { standalone } from "../../../shared/config/profile.ts";
import { ensureChild, pruneChildren } from "../../../shared/reconcile/child.ts";
import { Pass } from "../../../shared/reconcile/pass.ts";
import { defineReconciler } from "../../../shared/reconcile/reconciler.ts";
import { configuration, DELETING, KINDS, NAMESPACE, NOW, patched, service, withImage } from "../../support/objects.ts";
import { edit, exactly, quietLog, table } from "../../support/table.ts";

// The smallest owner: a Service that keeps one Configuration, with its own spec, labels and annotations.
const rules = { owner: KINDS.Service, kind: KINDS.Configuration, condition: "Ready" };
const keeper = defineReconciler({
  name: "service",
  kind: KINDS.Service,
  readyWhen: [],
  permissions: [may(KINDS.Configuration, "get", "list", "create", "update", "delete")],
  async reconcile(pass, owner, { conditions }) {
    const { labels = {}, annotations = {} } = owner.metadata;
    const children = await pass.api.list(KINDS.Configuration, NAMESPACE);
    const desired = { metadata: childMetadata(owner, "app", labels, annotations), spec: owner.spec };
    await ensureChild(pass, owner, rules, desired, children);
    const others = children.filter(({ metadata }) => metadata.name !== "app");
    await pruneChildren(pass, owner, rules, others);
    conditions.set("Ready", satisfied);
  },
});

const rows = (rows) => table(keeper, "Service app", rows);
const CHILD = "Configuration app";
const STATUS = "status Service app";
const owner = (patch = {}) => service({ conditions: { ConfigurationsReady: null, RoutesReady: null }, ...patch });
const child = (patch = {}) => configuration({ labels: null, annotations: null, ...patch });
const image = (image) => ({ [CHILD]: { spec: { template: { spec: { containers: [{ image }] } } } } });

const otherPass = (api) =>
  keeper.run(new Pass({ api, profile: standalone }, "service", () => NOW, quietLog), {
    namespace: NAMESPACE,
    name: "app",
  });
/** Lets the owner make and annotate its child, and applies some edits, before the row's pass begins. */
const afterConverging = (edits = {}) => ({
  async "get Service"(cluster) {
    for (const _ of ["create", "annotate"]) await otherPass(cluster);
    for (const [subject, patch] of Object.entries(edits)) await edit(cluster, subject, patch);
  },
});

describe("keeping a child", () =>
  rows({
    "a missing child is created": { objects: [owner()], writes: [`create ${CHILD}`], after: image("hello:1") },
    "a matching child is adopted without a write, though it has no last-applied annotation": {
      objects: [owner(), child()],
    },
    "a new desired state is written without a dry run": {
      objects: [owner()],
      before: afterConverging({ "Service app": { spec: withImage("hello:2") } }),
      writes: [`update ${CHILD}`, STATUS],
      after: image("hello:2"),
    },
    "a hand edit is repaired": {
      objects: [owner()],
      before: afterConverging({ [CHILD]: { spec: withImage("other") } }),
      writes: [`dry-run ${CHILD}`, `update ${CHILD}`, STATUS],
      after: image("hello:1"),
    },
    "a hand-added field is removed": {
      objects: [owner()],
      before: afterConverging({ [CHILD]: { spec: { template: { spec: { hostPID: true } } } } }),
      writes: [`dry-run ${CHILD}`, `update ${CHILD}`, STATUS],
      after: { [CHILD]: { spec: { template: { spec: { hostPID: undefined } } } } },
    },
    "a damaged last-applied annotation does not stop a repair": {
      objects: [owner(), child({ annotations: { "knap.dev/applied": "{" }, spec: withImage("other") })],
      writes: [`update ${CHILD}`],
      after: image("hello:1"),
    },
    "foreign metadata is no reason to write": {
      objects: [owner()],
      before: afterConverging({ [CHILD]: { metadata: { labels: { theirs: "1" }, finalizers: ["example.com/hold"] } } }),
    },
    "what the owner no longer sets goes, and what others set stays": {
      objects: [owner({ labels: { kept: "1", dropped: "1" }, annotations: { dropped: "1" } })],
      before: afterConverging({
        [CHILD]: { metadata: { labels: { theirs: "1" }, annotations: { theirs: "1" } } },
        "Service app": { metadata: { labels: { dropped: null }, annotations: null } },
      }),
      writes: [`update ${CHILD}`],
      after: {
        [CHILD]: {
          metadata: { labels: exactly({ kept: "1", theirs: "1" }), annotations: { dropped: undefined, theirs: "1" } },
        },
      },
    },
    "pruning takes only what is owned and not yet going": {
      objects: [
        ...[owner(), child(), child({ name: "mine" })],
        ...[child({ name: "theirs", owner: null }), child({ name: "going", ...DELETING })],
      ],
      writes: ["delete Configuration mine"],
    },
  }));

const injecting = (kind, object) =>
  kind === "Configuration"
    ? patched(object, { spec: { template: { spec: { priorityClassName: "injected" } } } })
    : object;

describe("a mutating webhook", () =>
  rows({
    "causes no loop": { objects: [owner()], admit: injecting, writes: [`create ${CHILD}`] },
    "costs one dry run and one annotation, which makes no generation": {
      objects: [owner()],
      admit: injecting,
      before: { "get Service": otherPass },
      writes: [`dry-run ${CHILD}`, `update ${CHILD}`],
      after: { [CHILD]: { metadata: { generation: 1 } } },
    },
    "and nothing after that": { objects: [owner()], admit: injecting, before: afterConverging() },
    "does not hide a hand edit": {
      objects: [owner()],
      admit: injecting,
      before: afterConverging({ [CHILD]: { spec: withImage("other") } }),
      writes: [`dry-run ${CHILD}`, `update ${CHILD}`, STATUS],
      after: image("hello:1"),
    },
    "causes no loop when it overrides what was asked for": {
      objects: [owner()],
      admit: (kind, object) => (kind === "Configuration" ? patched(object, { spec: withImage("mirror") }) : object),
      writes: [`create ${CHILD}`],
      after: image("mirror"),
    },
  }));

describe("overlapping passes", () =>
  rows({
    "a pass that read an old parent does not revert a newer child": {
      objects: [owner(), child()],
      before: {
        async "list Configuration"(cluster) {
          await edit(cluster, "Service app", { spec: withImage("hello:2") });
          await otherPass(cluster);
        },
      },
      retry: "changed during the pass",
      after: image("hello:2"),
    },
    "nor does it prune": {
      objects: [owner(), child(), child({ name: "mine" })],
      before: { "list Configuration": (cluster) => edit(cluster, "Service app", { spec: withImage("hello:2") }) },
      retry: "changed during the pass",
    },
    "a child that changed after it was read is not overwritten, and nobody is told": {
      objects: [owner(), child({ spec: withImage("other") })],
      before: { "update Configuration": (cluster) => edit(cluster, CHILD, { metadata: { labels: { theirs: "1" } } }) },
      writes: [`update ${CHILD} (failed)`],
      retry: "modified",
    },
    "a child made for an owner that has just gone is collected": {
      objects: [owner()],
      before: { "create Configuration": (cluster) => cluster.delete(KINDS.Service, owner()) },
      writes: [`create ${CHILD}`],
      after: { [CHILD]: undefined },
    },
  }));

const untouched = (patch, verdict, events = []) => ({
  objects: [owner(), child({ spec: withImage("other"), ...patch })],
  writes: [STATUS],
  events,
  conditions: { Ready: verdict },
  after: image("other"),
});

describe("an object that holds the name", () =>
  rows({
    "with no owner is foreign": untouched({ owner: null }, "False NotOwned", ["Warning InternalError"]),
    "with another owner is foreign": untouched({ owner: "Service other" }, "False NotOwned", ["Warning InternalError"]),
    "for an earlier owner of the same name is waited for": untouched(
      { owner: "Service app earlier" },
      "Unknown OutOfDate",
    ),
    "while it is being deleted is waited for": untouched(DELETING, "Unknown OutOfDate"),
    "is not announced again once its Event has expired": {
      objects: [owner(), child({ owner: null })],
      before: {
        async "get Service"(cluster) {
          await otherPass(cluster);
          for (const event of await cluster.list(KINDS.Event, NAMESPACE)) await cluster.delete(KINDS.Event, event);
        },
      },
    },
  }));
