import { text } from "node:stream/consumers";
import { Pod } from "../../../../shared/api/kubernetes.ts";
import type { Kind } from "../../../../shared/api/schema.ts";
import type { ClusterApi } from "../../../../shared/ports/cluster.ts";
import { ApiError } from "../../../../shared/util/errors.ts";
import { type KubernetesClient, pathOf } from "../../../kubernetes/client.ts";

export const LAST_LINES = 10;
const LOG_LIMIT_BYTES = 16_384;
const LOG_DEADLINE_MS = 10_000;

export interface LogAddress {
  pod: string;
  container: string;
  /** The run before the present one. */
  previous: boolean;
}

/** All that `knap explain` may ask of a cluster. None of it writes. */
export interface Source extends Pick<ClusterApi, "get" | "list"> {
  /** Fetches no content, so it is fit for a Secret. */
  exists(kind: Kind, namespace: string, name: string): Promise<boolean>;
  logTail(namespace: string, address: LogAddress): Promise<string>;
}

export function sourceOf(client: KubernetesClient): Source {
  return {
    get: client.get.bind(client),
    list: client.list.bind(client),
    async exists(kind, namespace, name) {
      const headers = { accept: "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1" };
      try {
        await client.connection.call({ path: pathOf(kind, namespace, [name]), headers });
        return true;
      } catch (error) {
        if (error instanceof ApiError && error.code === 404) return false;
        throw error;
      }
    },
    async logTail(namespace, { pod, container, previous }) {
      const query = {
        container,
        previous: `${previous}`,
        tailLines: `${LAST_LINES}`,
        limitBytes: `${LOG_LIMIT_BYTES}`,
      };
      const call = { path: pathOf(Pod, namespace, [pod, "log"], query), headers: { accept: "application/json, */*" } };
      const log = await text(await client.connection.open(call, AbortSignal.timeout(LOG_DEADLINE_MS)));
      // The kubelet sends this as though it were the log.
      return log.startsWith("unable to retrieve container logs") ? "" : log;
    },
  };
}
