/** An exported object as a restore submits it: no UID, generation or status, and owners only if `owners` is set. */
export function asRestored({ status: _status, ...object }, { owners = false } = {}) {
  const { namespace, name, labels, annotations, ownerReferences } = object.metadata;
  const metadata = { namespace, name, labels, annotations, ownerReferences: owners ? ownerReferences : undefined };
  // A cluster chooses its own addresses.
  const { clusterIP, clusterIPs, ...spec } = object.spec ?? {};
  return { ...object, metadata, spec: clusterIP && clusterIP !== "None" ? spec : object.spec };
}

/** A registry in which a tag's digest is its last character repeated, until `moved` is set. */
export function movingRegistry() {
  const registry = {
    moved: false,
    digestOf: async ({ tag }) => `sha256:${(registry.moved ? "f" : tag.at(-1)).repeat(64)}`,
  };
  return registry;
}
