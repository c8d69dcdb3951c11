// Bugs planted on purpose, to show that the simulation would find their like. Each wraps the real code.
import { conditionOf } from "../../shared/api/conditions.ts";
import { Ingress } from "../../shared/api/internal.ts";
import { Deployment, Endpoints } from "../../shared/api/kubernetes.ts";
import { childMetadata, LABEL } from "../../shared/api/metadata.ts";
import { SYSTEM_NAMESPACE } from "../../shared/api/names.ts";
import { Revision, Route, Service } from "../../shared/api/serving.ts";
import type { ClusterApi } from "../../shared/ports/cluster.ts";
import type { Pass } from "../../shared/reconcile/pass.ts";
import { patched } from "../support/objects.ts";
import { KNAP, type Product } from "./world.ts";

/** Replaces members of each pass of the named functions, or of all. */
function withPass(alter: (pass: Pass) => object, ...names: string[]): Product {
  const functions = Object.entries(KNAP.functions).map(([name, target]) => {
    const run = (pass, key) => target.run(Object.assign(pass, alter(pass)), key);
    return [name, names.length === 0 || names.includes(name) ? { ...target, run } : target];
  });
  return { ...KNAP, functions: Object.fromEntries(functions) };
}

function withApi(alter: (api: ClusterApi) => Partial<ClusterApi>, ...names: string[]): Product {
  return withPass(({ api }) => ({ api: { ...api, ...alter(api) } }), ...names);
}

/** Alters each object of a kind that one function reads. */
function misreading(name: string, wanted: object, alter: (object) => object | undefined): Product {
  const seen = (kind, object) => (kind === wanted && object ? alter(object) : object);
  return withApi(
    (api) => ({
      get: async (kind, ...rest) => seen(kind, await api.get(kind, ...rest)),
      list: async (kind, ...rest) => (await api.list(kind, ...rest)).flatMap((object) => seen(kind, object) ?? []),
    }),
    name,
  );
}

const unconditional = (object) => patched(object, { metadata: { resourceVersion: null } });

export const PLANTS: Record<string, Product> = {
  "dropped-precondition": withApi((api) => ({
    update: (kind, object, options) => api.update(kind, unconditional(object), options),
    updateStatus: (kind, object) => api.updateStatus(kind, unconditional(object)),
  })),

  "missing-trigger": { ...KNAP, triggers: KNAP.triggers.filter(({ kind }) => kind !== Deployment) },

  // After a conflict, it lays the status over the newer object.
  "pasted-status": withApi((api) => ({
    updateStatus: (kind, object) =>
      api.updateStatus(kind, object).catch(async (error) => {
        const newer = error.stale && (await api.get(kind, object.metadata.namespace, object.metadata.name));
        if (!newer) throw error;
        const status = { ...object.status, observedGeneration: newer.metadata.generation };
        return api.updateStatus(kind, { ...newer, status });
      }),
  })),

  "unconfirmed-parent": withPass(() => ({ confirmUnchanged: async () => {} })),

  "forgotten-timer": withPass(() => ({ wakeAt: () => {} })),

  // When another pass has just made the Revision, it picks another name.
  "second-revision": withApi(
    (api) => ({
      create: (kind, object) =>
        api.create(kind, object).catch((error) => {
          if (kind !== Revision || error.reason !== "AlreadyExists") throw error;
          return api.create(kind, patched(object, { metadata: { name: `${object.metadata.name}-b` } }));
        }),
    }),
    "configuration",
  ),

  "unchecked-readiness": misreading("route", Revision, (revision) =>
    conditionOf(revision)?.status === "True"
      ? revision
      : patched(revision, { status: { observedGeneration: 1, conditions: [{ type: "Ready", status: "True" }] } }),
  ),

  // It keeps no Revision in reserve, and heeds neither the marks, the Routes nor the Service.
  "careless-collection": withPass((pass) => {
    const [api, settings] = [pass.api, pass.settings.bind(pass)];
    const unmarked = (object) => patched(object, { metadata: { labels: { [LABEL.routingState]: "reserve" } } });
    return {
      settings: () => settings().then((all) => ({ ...all, gc: { ...all.gc, minInactive: 0, maxInactive: 0 } })),
      api: {
        ...api,
        get: async (kind, ...rest) => (kind === Service ? undefined : api.get(kind, ...rest)),
        list: async (kind, ...rest) => (kind === Route ? [] : (await api.list(kind, ...rest)).map(unmarked)),
      },
    };
  }, "configuration"),

  "overlooked-activator": misreading("serverless-service", Endpoints, (endpoints) =>
    endpoints.metadata.namespace === SYSTEM_NAMESPACE ? undefined : endpoints,
  ),

  "ignored-visibility": misreading("route", Route, (route) =>
    patched(route, { metadata: { labels: { [LABEL.visibility]: null } } }),
  ),

  // It takes whatever has its label for its own.
  "unchecked-owner": withApi((api) => {
    let owner: Ingress;
    return {
      get: async (kind, ...rest) => {
        const object = await api.get(kind, ...rest);
        if (kind === Ingress) owner ??= object;
        return object;
      },
      list: async (...args) => {
        const { ownerReferences } = childMetadata(owner, "", {}, {});
        return (await api.list(...args)).map((object) => patched(object, { metadata: { ownerReferences } }));
      },
    };
  }, "ingress"),
};
