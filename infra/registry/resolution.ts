import { type RegistryCredential, RegistryError } from "../../shared/ports/registry.ts";
import { hostOf, looksLocal } from "./addresses.ts";
import { authorize, type Login } from "./authorization.ts";
import { parseChallenge } from "./challenge.ts";
import { Unreachable } from "./dial.ts";
import { type Location, manifestUrl } from "./location.ts";
import { type ManifestCall, type Reading, readManifest } from "./manifest.ts";
import type { Answer, Transport } from "./transport.ts";

const ANONYMOUS: RegistryCredential = {};

/** The conversation with a registry about one tag: who is asked, and with which credential. */
export class Resolution {
  readonly #transport: Transport;
  readonly #location: Location;
  readonly #label: string;
  readonly #scope: string;

  constructor(transport: Transport, location: Location) {
    this.#transport = transport;
    this.#location = location;
    this.#label = `the registry ${location.registry}`;
    this.#scope = `repository:${location.repository}:pull`;
  }

  async digest(given: RegistryCredential[], ambient: () => Promise<RegistryCredential | undefined>): Promise<string> {
    const { url, answer, digest } = await this.#firstReading();
    if (digest) return digest;
    // From here on the registry's name may not move inwards, whatever DNS says.
    const call: ManifestCall = { url, label: this.#label, limit: answer.firstZone };
    const login = await this.#findLogin(call, answer);
    if (!login) throw answer.status === 404 ? this.#missing() : this.#denied(given, answer);

    // A registry may hide a repository from one account and show it to the next.
    let missing = false;
    for (const credential of [...given, ANONYMOUS]) {
      const reading = await this.#readAs(credential, login, call);
      if (reading?.digest) return reading.digest;
      missing ||= reading?.answer.status === 404;
    }
    const last = missing || login.from.foreign ? undefined : await ambient();
    const reading = last && (await this.#readAs(last, login, call));
    if (reading?.digest) return reading.digest;
    missing ||= reading?.answer.status === 404 || answer.status === 404;
    throw missing ? this.#missing() : this.#denied(given, login.from);
  }

  /** Without a credential. It settles the scheme, so nothing later can fall back to plain HTTP. */
  async #firstReading(): Promise<Reading & { url: URL }> {
    const read = async (url: URL, hasFallback: boolean): Promise<Reading & { url: URL }> => ({
      url,
      ...(await readManifest(this.#transport, { url, label: this.#label, limit: "loopback", hasFallback })),
    });
    const secure = manifestUrl(this.#location, "https");
    const mayBePlain = looksLocal(hostOf(secure));
    try {
      return await read(secure, mayBePlain);
    } catch (error) {
      if (!(mayBePlain && error instanceof Unreachable)) throw error;
      return read(manifestUrl(this.#location, "http"), false);
    }
  }

  /** Some registries tell a stranger 403 or 404, and say how to log in only at their root. */
  async #findLogin(call: ManifestCall, answer: Answer): Promise<Login | undefined> {
    const login = this.#loginIn(answer);
    if (login) return login;
    const root = await this.#transport.send({ ...call, url: new URL("/v2/", call.url), method: "GET", accept: "*/*" });
    return root.foreign ? undefined : this.#loginIn(root);
  }

  #loginIn(from: Answer): Login | undefined {
    const challenge = parseChallenge(from.headers["www-authenticate"]);
    if (!challenge) return undefined;
    // Another host may know the repository by another name.
    const scope = (from.foreign && challenge.parameters.get("scope")) || this.#scope;
    return { challenge, from, scope, label: this.#label };
  }

  async #readAs(credential: RegistryCredential, login: Login, call: ManifestCall): Promise<Reading | undefined> {
    const { from } = login;
    if (from.foreign && credential !== ANONYMOUS) return undefined;
    const authorization = await authorize(this.#transport, login, credential);
    if (!authorization) return undefined;
    // A token goes back to the host that asked for it.
    const target = from.foreign ? { url: from.url, limit: from.zone } : {};
    return readManifest(this.#transport, { ...call, ...target, authorization });
  }

  #missing(): RegistryError {
    const { registry, repository, tag } = this.#location;
    const message = `The registry ${registry} has no image ${repository}:${tag}. Check the name, or push the image.`;
    return new RegistryError("missing", message);
  }

  #denied(given: RegistryCredential[], { foreign }: Answer): RegistryError {
    const { registry, repository } = this.#location;
    const why = foreign
      ? `redirects ${repository} to another host, which wants credentials. Name the image by that host`
      : given.length > 0
        ? `turned down the credentials for ${repository}. Check the image's name and the pull secrets`
        : `denies access to ${repository}. Check the image's name, or add a pull secret`;
    return new RegistryError("denied", `The registry ${registry} ${why}.`);
  }
}
