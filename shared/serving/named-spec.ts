import type { Container } from "../api/pod.ts";
import type { ObjectMeta } from "../api/schema.ts";
import type { RevisionSpec } from "../api/serving.ts";
import { parseSettings, type Settings } from "../config/settings.ts";
import { isRecord, type StringMap } from "../util/json.ts";
import { defaultRevisionSpec, sameRevisionSpec } from "./defaults.ts";

/**
 * Whether a template with a chosen name says what `earlier` said. Where it has today's default and `earlier` has
 * a former one, it does: an edit of config-defaults must not turn an untouched manifest into a changed one.
 */
export function sameNamedSpec(
  spec: RevisionSpec | undefined,
  earlier: RevisionSpec | undefined,
  parent: ObjectMeta,
  settings: Settings,
): boolean {
  if (sameRevisionSpec(spec, earlier, parent, settings)) return true;
  const filled = (given: RevisionSpec | undefined, data?: StringMap): Map<string, unknown> => {
    const { defaults } = data ? parseSettings({ "config-defaults": data }) : settings;
    return new Map(leavesOf(defaultRevisionSpec(given, parent, { ...settings, defaults })));
  };
  const [now, then, today] = [filled(spec), filled(earlier), filled(leftToDefaults(spec))];
  const formerly = [{}, ...(settings.formerDefaults ?? [])].map((data) => ({
    had: filled(earlier, data),
    byDefault: filled(leftToDefaults(spec), data),
  }));
  const followsDefaults = (path: string): boolean =>
    now.get(path) === today.get(path) && formerly.some(({ had, byDefault }) => had.get(path) === byDefault.get(path));
  return [...now.keys(), ...then.keys()].every((path) => now.get(path) === then.get(path) || followsDefaults(path));
}

function leftToDefaults(spec: RevisionSpec = {}): RevisionSpec {
  const bare = (container: Container): Container => ({ ...container, name: undefined, resources: undefined });
  return {
    ...spec,
    timeoutSeconds: undefined,
    responseStartTimeoutSeconds: undefined,
    idleTimeoutSeconds: undefined,
    containerConcurrency: undefined,
    enableServiceLinks: undefined,
    containers: spec.containers?.map(bare),
    initContainers: spec.initContainers?.map(bare),
  };
}

/** An empty object is a leaf, since some, such as `emptyDir`, mean something. */
function leavesOf(value: unknown, path = ""): [string, unknown][] {
  if (value === undefined || value === null) return [];
  if (!isRecord(value) && !Array.isArray(value)) return [[path, value]];
  const leaves = Object.entries(value).flatMap(([key, child]) => leavesOf(child, `${path}/${key}`));
  return leaves.length === 0 && isRecord(value) ? [[path, "{}"]] : leaves;
}
