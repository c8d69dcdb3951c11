import { type Kind, resourceName } from "../../../shared/api/schema.ts";
import { ApiError, messageOf, UserError } from "../../../shared/util/errors.ts";
import type { KubernetesClient } from "../../kubernetes/client.ts";
import type { ReadOnlyApi } from "./cluster.ts";

/** Permissions are checked before existence, and nobody should need permission to read a kind that the cluster lacks. */
export function readerOf(client: KubernetesClient): ReadOnlyApi {
  const explained =
    (kind: Kind) =>
    async (error: unknown): Promise<never> => {
      // A crash would exit with 1, which stands for a difference.
      if (!(error instanceof ApiError)) throw new UserError(messageOf(error));
      if (error.code !== 403) throw error;
      if (!(await client.discoverKind(kind.apiVersion, kind.kind)))
        throw new ApiError(
          404,
          "ResourceMissing",
          `The cluster does not serve ${resourceName(kind)}. Install its CRD.`,
        );
      throw new ApiError(403, error.reason, error.problem, "Grant that permission; diff needs only get and list.");
    };
  return {
    get: (kind, ...rest) => client.get(kind, ...rest).catch(explained(kind)),
    list: (kind, ...rest) => client.list(kind, ...rest).catch(explained(kind)),
  };
}
