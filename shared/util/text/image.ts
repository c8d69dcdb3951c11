export interface ImageReference {
  /** Absent for an image on Docker Hub that is named without it. */
  registry: string | undefined;
  repository: string;
  tag: string | undefined;
  digest: string | undefined;
}

const REGISTRY = /^([a-zA-Z0-9.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?$/;
const REFERENCE = /^([^@]+?)(?::(\w[\w.-]{0,127}))?(?:@(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}))?$/;

export function parseImageReference(text: string): ImageReference | undefined {
  const [, name, tag, digest] = (text.length <= 1024 && REFERENCE.exec(text)) || [];
  if (!name) return undefined;
  const [first = "", ...rest] = name.split("/");
  const registry = rest.length > 0 && (first === "localhost" || /[.:]/.test(first)) ? first : undefined;
  const path = registry ? rest : [first, ...rest];
  const valid = path.every((part) => /^[a-z0-9][a-z0-9._-]*$/.test(part)) && (!registry || REGISTRY.test(registry));
  return valid ? { registry, repository: path.join("/"), tag, digest } : undefined;
}

const DOCKER_HUB = "index.docker.io";

export function canonicalRegistry(host: string | undefined): string {
  return host === undefined || ["docker.io", "registry-1.docker.io"].includes(host) ? DOCKER_HUB : host;
}

/** Docker Hub keeps its official images under `library`. */
export function canonicalRepository(registry: string, repository: string): string {
  return registry === DOCKER_HUB && !repository.includes("/") ? `library/${repository}` : repository;
}
