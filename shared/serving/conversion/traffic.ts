// The old ways to share out requests.
import type { SourceField } from "./source-field.ts";
import { type Fields, meaningOf } from "./verbatim.ts";

const TARGET_FIELDS = ["tag", "revisionName", "configurationName", "latestRevision", "percent", "url"];

/** The field `traffic`, if the spec has one. */
export function convertTraffic(spec: SourceField): Fields {
  const traffic = spec.at("traffic");
  return traffic.present ? { traffic: traffic.items().map(convertTarget) } : {};
}

function convertTarget(target: SourceField): Fields {
  const kept = target.keep(TARGET_FIELDS, ["name"]);
  const name = target.at("name");
  if (!name.present || name.value === "") return kept;
  if (kept.tag && kept.tag !== name.value) name.refuse("differs from tag, which replaces it; keep one");
  return { ...kept, tag: name.value };
}

export function runLatestTraffic(runLatest: SourceField): Fields[] {
  runLatest.keep([], ["configuration"]);
  return [{ latestRevision: true, percent: 100 }];
}

export function pinnedTraffic(pinned: SourceField): Fields[] {
  pinned.keep([], ["configuration", "revisionName"]);
  return [{ revisionName: revisionNameAt(pinned.at("revisionName")), percent: 100 }];
}

export function releaseTraffic(release: SourceField): Fields[] {
  release.keep([], ["configuration", "revisions", "rolloutPercent"]);
  const revisions = release.at("revisions");
  const count = Array.isArray(revisions.value) ? revisions.value.length : 0;
  if (count < 1 || count > 2) {
    revisions.refuse("must list the current Revision, and at most one candidate");
    return [];
  }
  const rollout = rolloutPercentAt(release.at("rolloutPercent"), count === 2);
  const targets = revisions.items().map((revision, index) => ({
    tag: index === 0 ? "current" : "candidate",
    ...(revision.value === "@latest" ? { latestRevision: true } : { revisionName: revisionNameAt(revision) }),
    percent: index === 0 ? 100 - rollout : rollout,
  }));
  return [...targets, { tag: "latest", latestRevision: true, percent: 0 }];
}

function rolloutPercentAt(place: SourceField, hasCandidate: boolean): number {
  const percent = meaningOf(place.value) ?? 0;
  if (typeof percent !== "number" || !Number.isInteger(percent) || percent < 0 || percent > 99) {
    place.refuse("must be a whole number from 0 to 99, without quotes");
    return 0;
  }
  if (percent > 0 && !hasCandidate) place.refuse("needs a candidate, as the second entry of revisions");
  return percent;
}

function revisionNameAt(place: SourceField): unknown {
  if (typeof place.value !== "string" || !/^[a-z0-9]/.test(place.value)) place.refuse("must name a Revision");
  return place.value;
}
