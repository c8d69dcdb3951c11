import { HELPER_PORT, RELEASE_PATH } from "../../../shared/api/helper.ts";
import { passes } from "./prober.ts";
import type { Check } from "./readiness.ts";

/** How the activator reaches addresses in the cluster. The sandbox has a simulated one. */
export interface Network {
  locate(ip: string, port: number): { host: string; port: number };
  probe(ip: string, check: Check): Promise<boolean>;
  /**
   * Tells a deleted pod's helper that its requests are done, so that it waits for no other connection. Never rejects:
   * a helper that is not told waits until the connections close.
   */
  release(ip: string, podUid: string): Promise<void>;
}

export const realNetwork: Network = {
  locate: (host, port) => ({ host, port }),
  probe: (host, check) => passes(check, { host, port: check.port }),
  async release(host, podUid) {
    const request = { port: HELPER_PORT, http: { path: `${RELEASE_PATH}${podUid}`, headers: [] } };
    await passes(request, { host, port: HELPER_PORT });
  },
};
