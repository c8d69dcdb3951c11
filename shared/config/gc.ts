import type { ConfigReader } from "./reader.ts";

const HOUR = 3_600_000;

/** A limit that is disabled is Infinity. */
export interface GcSettings {
  retainSinceCreationMs: number;
  retainSinceActiveMs: number;
  minInactive: number;
  maxInactive: number;
}

export function readGc(map: ConfigReader): GcSettings {
  const minInactive = map.count("min-non-active-revisions", 20);
  map.refuseBlanks();
  const settings: GcSettings = {
    retainSinceCreationMs: map.orDisabled("retain-since-create-time", (key) => map.duration(key, 48 * HOUR)),
    retainSinceActiveMs: map.orDisabled("retain-since-last-active-time", (key) => map.duration(key, 15 * HOUR)),
    minInactive,
    maxInactive: map.orDisabled("max-non-active-revisions", (key) => map.count(key, 1000)),
  };
  map.check(
    settings.minInactive <= settings.maxInactive,
    ["min-non-active-revisions", "max-non-active-revisions"],
    `the minimum, ${settings.minInactive}, is above the maximum`,
  );
  return settings;
}
