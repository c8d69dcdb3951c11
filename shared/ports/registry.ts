import type { ImageReference } from "../util/text/image.ts";

export const GOOGLE_REGISTRY = /^([a-z0-9-]+-docker\.pkg\.dev|([a-z]+\.)?gcr\.io)$/;

export interface RegistryCredential {
  username?: string;
  password?: string;
  /** A refresh token, to be exchanged at the registry's token service. */
  identityToken?: string;
  /** A bearer token, to be sent as it is. */
  registryToken?: string;
}

/** A failure to resolve. The message is fit for an object's status: it never holds a credential or a response body. */
export class RegistryError extends Error {
  /** `denied`: other credentials might help. `unavailable`: another try might. `refused`: knap will not make the call. */
  readonly kind: "denied" | "missing" | "unavailable" | "refused";

  constructor(kind: RegistryError["kind"], message: string) {
    super(message);
    this.kind = kind;
  }
}

/** The one way in which a function reaches beyond its cluster. */
export interface ImageRegistry {
  /**
   * The digest that a tag stands for now, such as `sha256:…`; for a manifest list, the list's own.
   * `credentials` are all meant for this image's registry, and are tried in order. Throws a RegistryError.
   */
  digestOf(image: ImageReference, credentials: RegistryCredential[], timeoutMs: number): Promise<string>;
}
