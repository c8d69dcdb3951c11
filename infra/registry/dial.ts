import { lookup } from "node:dns/promises";
import { once } from "node:events";
import net, { isIP, type Socket } from "node:net";
import tls from "node:tls";
import { RegistryError } from "../../shared/ports/registry.ts";
import { unlessAborted } from "../platform/waiting.ts";
import { hostOf, isInside, isMetadataName, type Zone, zoneOf } from "./addresses.ts";

export interface Network {
  /** The addresses of a name. Default: the system's resolver. */
  lookup?(host: string): Promise<string[]>;
  /** Begins a TCP connection to an address that has passed the checks. */
  connect?(address: string, port: number): Socket;
  /** A certificate authority, in PEM, to trust instead of Node's own. */
  ca?: string;
}

export interface Destination {
  url: URL;
  /** What a message calls it. Never text from a response, which could hold anything and vary. */
  label: string;
  /** The innermost zone that it may be in. */
  limit: Zone;
  /** Whether something else can be tried, so that silence here must not use up the deadline. */
  hasFallback?: boolean;
}

/** Nothing at the address speaks the protocol. A bad certificate is not this: it is no reason to do without TLS. */
export class Unreachable extends RegistryError {
  constructor(label: string) {
    super("unavailable", `Cannot connect to ${label}. Check that it is up, serves HTTPS and is reachable from knap.`);
  }
}

/** For a failure after the server has answered once, which must not count as Unreachable. */
export function afterContact(error: unknown): never {
  throw error instanceof Unreachable ? new RegistryError(error.kind, error.message) : error;
}

/** Opens the connections of one resolution. Each goes to an address that was checked, so DNS has no second say. */
export class Dialer {
  readonly #network: Network;
  readonly #deadline: AbortSignal;
  readonly #patienceMs: number;

  /** `patienceMs` bounds an attempt that has an alternative. */
  constructor(network: Network, deadline: AbortSignal, patienceMs: number) {
    this.#network = network;
    this.#deadline = deadline;
    this.#patienceMs = patienceMs;
  }

  async dial(destination: Destination): Promise<{ socket: Socket; zone: Zone }> {
    const addresses = await this.#addressesOf(destination);
    const checked = addresses.map((address) => ({ address, zone: permittedZone(address, destination) }));
    for (const [index, { address, zone }] of checked.entries()) {
      const socket = await this.#open(address, destination, destination.hasFallback || index < checked.length - 1);
      if (socket) return { socket, zone };
    }
    throw new Unreachable(destination.label);
  }

  async #addressesOf({ url, label }: Destination): Promise<string[]> {
    const host = hostOf(url);
    if (isIP(host)) return [host];
    if (isMetadataName(host)) throw forbidden(label);
    const lookingUp = (this.#network.lookup ?? systemLookup)(host).catch(() => []);
    const addresses = await unlessAborted(lookingUp, this.#deadline);
    if (addresses.length === 0) {
      throw new RegistryError("unavailable", `Cannot find the address of ${label}. Check the image's name and DNS.`);
    }
    // Many hosts have an IPv6 address but no route.
    return addresses.toSorted((a, b) => isIP(a) - isIP(b));
  }

  async #open(address: string, { url, label }: Destination, hasAlternative: boolean): Promise<Socket | undefined> {
    this.#deadline.throwIfAborted();
    const secure = url.protocol === "https:";
    const plain = (this.#network.connect ?? systemConnect)(address, Number(url.port || (secure ? 443 : 80)));
    let socket = plain.on("error", () => {});
    const giveUp = (): Socket => socket.destroy(new Error("No answer."));
    const timer = hasAlternative ? setTimeout(giveUp, this.#patienceMs) : undefined;
    try {
      await once(socket, "connect", { signal: this.#deadline });
      if (!secure) return socket;
      socket = this.#startTls(plain, hostOf(url)).on("error", () => {});
      await once(socket, "secureConnect", { signal: this.#deadline });
      return socket;
    } catch {
      socket.destroy();
      if (!(socket instanceof tls.TLSSocket && socket.authorizationError)) return undefined;
      throw new RegistryError(
        "unavailable",
        `The certificate of ${label} is not trusted. Check its names and dates, or add its CA to NODE_EXTRA_CA_CERTS.`,
      );
    } finally {
      clearTimeout(timer);
    }
  }

  #startTls(socket: Socket, host: string): Socket {
    return tls.connect({ socket, host, servername: isIP(host) ? undefined : host, ca: this.#network.ca });
  }
}

function permittedZone(address: string, { url, label, limit }: Destination): Zone {
  const zone = zoneOf(address);
  if (zone === "forbidden") throw forbidden(label);
  if (isInside(zone, limit)) {
    throw refusal(label, `a ${limit} server may not lead to a ${zone} address`);
  }
  if (zone === "public" && url.protocol !== "https:") throw refusal(label, "a public address needs HTTPS");
  return zone;
}

function forbidden(label: string): RegistryError {
  return refusal(label, "its address is link-local, reserved or that of a metadata service");
}

export function refusal(label: string, why: string): RegistryError {
  return new RegistryError("refused", `knap does not call ${label}: ${why}. Name the image by its digest instead.`);
}

async function systemLookup(host: string): Promise<string[]> {
  return (await lookup(host, { all: true })).map(({ address }) => address);
}

function systemConnect(address: string, port: number): Socket {
  return net.connect(port, address);
}
