// Cloud Run takes Knative's manifests, with annotations of its own.

import type { ObjectMeta } from "../api/schema.ts";
import type { Profile } from "../config/profile.ts";

export const CLOUD_RUN_PREFIX = "run.googleapis.com/";
export const CLOUD_RUN_INGRESS = `${CLOUD_RUN_PREFIX}ingress`;

/** Whether Cloud Run's annotation keeps a Route off the public gateway. Any word but `all` does, so a slip exposes nothing. */
export function hasInternalIngress({ annotations }: Pick<ObjectMeta, "annotations">, profile: Profile): boolean {
  return profile.readsCloudRunIngress && (annotations?.[CLOUD_RUN_INGRESS] || "all") !== "all";
}
