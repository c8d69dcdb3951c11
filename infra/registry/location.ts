import { RegistryError } from "../../shared/ports/registry.ts";
import { canonicalRegistry, canonicalRepository, type ImageReference } from "../../shared/util/text/image.ts";

export interface Location {
  /** In lower case, with its port if it has one. */
  registry: string;
  repository: string;
  tag: string;
}

/** Fills in what an image's name may leave out. */
export function locate({ registry, repository, tag = "latest" }: ImageReference): Location {
  const host = canonicalRegistry(registry?.toLowerCase());
  return { registry: host, repository: canonicalRepository(host, repository), tag };
}

export function manifestUrl({ registry, repository, tag }: Location, scheme: "https" | "http"): URL {
  const text = `${scheme}://${registry}/v2/${repository}/manifests/${tag}`;
  if (URL.canParse(text)) return new URL(text);
  throw new RegistryError("refused", `The registry ${registry} is not a valid host and port. Check the image's name.`);
}
