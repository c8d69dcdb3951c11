import { embeddedQueue } from "../../infra/hosts/embedded-queue.ts";
import { startHost } from "../../infra/hosts/host.ts";

/** Some functions on the embedded queue, for one cluster. */
export async function startEmbedded({ cluster, api, profile, functions, log, ...options }) {
  const clusters = new Map([[cluster, { api, profile }]]);
  const { queue, stop } = await startHost({ clusters, functions, log, queue: embeddedQueue(options) });
  return { queue: queue.messages, stop };
}
