// Warnings for a manifest that was written for Cloud Run.

import { LABEL } from "../../shared/api/metadata.ts";
import { type Problem, problem } from "../../shared/api/problems.ts";
import type { Profile } from "../../shared/config/profile.ts";
import { CLOUD_RUN_INGRESS, CLOUD_RUN_PREFIX } from "../../shared/serving/cloud-run.ts";
import { AUTOSCALING_PREFIX } from "../../shared/serving/scale.ts";
import type { StringMap } from "../../shared/util/json.ts";
import type { Holder } from "./known-keys.ts";

/** Cloud Run and its clients write these. They ask for nothing. */
const RECORDS = ["client-name", "client-version", "ingress-status", "operation-id", "urls"];

const EQUIVALENTS = new Map([
  ["minScale", `set ${AUTOSCALING_PREFIX}min-scale in the template's annotations`],
  ["maxScale", `set ${AUTOSCALING_PREFIX}max-scale in the template's annotations`],
  ["secrets", "name Secrets of this namespace"],
]);

export function* cloudRunWarnings(annotations: StringMap = {}, holder: Holder, profile: Profile): Iterable<Problem> {
  for (const [key, value] of Object.entries(annotations).filter(([key]) => key.startsWith(CLOUD_RUN_PREFIX))) {
    const advice =
      key === CLOUD_RUN_INGRESS ? ingressAdvice(value, holder, profile) : adviceOn(key.slice(CLOUD_RUN_PREFIX.length));
    if (advice) yield problem(`metadata.annotations.${key}`, advice);
  }
}

function adviceOn(name: string): string | undefined {
  if (RECORDS.includes(name)) return undefined;
  return ["is Cloud Run's, and has no effect", EQUIVALENTS.get(name)].filter(Boolean).join("; ");
}

function ingressAdvice(value: string, holder: Holder, profile: Profile): string | undefined {
  if (value === "all" || value === "") return undefined;
  const label = `the label ${LABEL.visibility}: cluster-local`;
  if (holder !== "Service" && holder !== "Route") return `has no effect here; give the Service or Route ${label}`;
  if (!profile.readsCloudRunIngress)
    return `has no effect in the profile ${profile.name}; the ${holder} is public unless it has ${label}`;
  if (value === "internal" || value === "internal-and-cloud-load-balancing") return undefined;
  return `"${value}" is not all, internal or internal-and-cloud-load-balancing, so the ${holder} is cluster-local`;
}
