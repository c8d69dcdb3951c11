import { type ImageRegistry, type RegistryCredential, RegistryError } from "../../shared/ports/registry.ts";
import type { ImageReference } from "../../shared/util/text/image.ts";
import { unlessAborted } from "../platform/waiting.ts";
import { Dialer, type Network } from "./dial.ts";
import { locate } from "./location.ts";
import { Resolution } from "./resolution.ts";
import { Transport } from "./transport.ts";

export interface RegistryOptions extends Network {
  /**
   * The function's own credential, asked for only after the given ones and anonymous access were turned down.
   * The host, in lower case and with any port, is user input: answer only for hosts that are known exactly.
   */
  ambientCredential?(registryHost: string): Promise<RegistryCredential | undefined>;
}

/** Resolves tags over the OCI distribution API. It keeps no connection, token or answer between calls. */
export class HttpImageRegistry implements ImageRegistry {
  readonly #options: RegistryOptions;

  constructor(options: RegistryOptions = {}) {
    this.#options = options;
  }

  async digestOf(image: ImageReference, credentials: RegistryCredential[], timeoutMs: number): Promise<string> {
    if (image.digest) return image.digest;
    const location = locate(image);
    // A timer holds 31 bits, and fires at once if given more.
    const allowedMs = Math.min(Math.max(Math.ceil(timeoutMs), 0), 2 ** 31 - 1);
    const deadline = AbortSignal.timeout(allowedMs);
    const transport = new Transport(new Dialer(this.#options, deadline, allowedMs / 3), deadline);
    const ambient = (): Promise<RegistryCredential | undefined> =>
      unlessAborted(this.#ambientCredential(location.registry), deadline);
    try {
      return await new Resolution(transport, location).digest(credentials, ambient);
    } catch (error) {
      if (!deadline.aborted) throw error;
      throw new RegistryError(
        "unavailable",
        `The registry ${location.registry} did not answer in time. Check that it is up and reachable from knap.`,
      );
    }
  }

  async #ambientCredential(host: string): Promise<RegistryCredential | undefined> {
    try {
      return await this.#options.ambientCredential?.(host);
    } catch {
      throw new RegistryError(
        "unavailable",
        `knap cannot get its own credential for the registry ${host}. Check its identity, or add a pull secret.`,
      );
    }
  }
}
