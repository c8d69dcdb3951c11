import { type Check, passes } from "./readiness.ts";

/** How the activator reaches addresses in the cluster. The sandbox has a simulated one. */
export interface Network {
  locate(ip: string, port: number): { host: string; port: number };
  probe(ip: string, check: Check): Promise<boolean>;
}

export const realNetwork: Network = {
  locate: (host, port) => ({ host, port }),
  probe: (host, check) => passes(check, { host, port: check.port }),
};
