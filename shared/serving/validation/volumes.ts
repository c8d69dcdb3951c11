import { isDnsLabel } from "../../api/names.ts";
import type { PodSpec, Volume } from "../../api/pod.ts";
import { type Problem, problem, within } from "../../api/problems.ts";
import type { FeatureSettings } from "../../config/features.ts";
import { isRecord } from "../../util/json.ts";
import { parseQuantity } from "../../util/text/numbers.ts";
import { GATED_VOLUME_SOURCES, volumeFlag } from "./features.ts";
import { exactlyOne, oneOf, required } from "./rules.ts";

const PLAIN_SOURCES = ["configMap", "projected", "secret"] as const;

type Projection = NonNullable<NonNullable<Volume["projected"]>["sources"]>[number];

export function* volumeProblems(pod: PodSpec, { enabled }: FeatureSettings): Iterable<Problem> {
  const { containers = [], initContainers = [], volumes = [] } = pod;
  const mounted = new Set(
    [...containers, ...initContainers].flatMap(({ volumeMounts = [] }) => volumeMounts.map(({ name }) => name)),
  );
  const offered = [...PLAIN_SOURCES, ...GATED_VOLUME_SOURCES.filter((source) => enabled.has(volumeFlag(source)))];
  for (const [index, volume] of volumes.entries()) {
    yield* within(`volumes[${index}]`, exactlyOne(volume, [...PLAIN_SOURCES, ...GATED_VOLUME_SOURCES], offered));
    yield* within(`volumes[${index}]`, sourceProblems(volume));
    const [path, name] = [`volumes[${index}].name`, volume.name ?? ""];
    if (!isDnsLabel(name)) yield problem(path, `"${name}" must be lower-case letters, digits and dashes`);
    else if (volumes.findIndex((other) => other.name === name) < index) yield problem(path, `"${name}" is used twice`);
    else if (!mounted.has(name)) yield problem(path, `no container mounts "${name}"`);
  }
}

function* sourceProblems({ configMap, secret, projected, emptyDir, image }: Volume): Iterable<Problem> {
  yield* within("configMap", itemProblems(configMap), "");
  yield* within("secret", itemProblems(secret), "");
  for (const [index, source] of (projected?.sources ?? []).entries()) {
    yield* within(`projected.sources[${index}]`, projectionProblems(source), `projected[${index}]`);
  }
  yield* oneOf("emptyDir.medium", emptyDir?.medium, ["Memory"]);
  if (parseQuantity(String(emptyDir?.sizeLimit ?? 0)) === undefined)
    yield problem("emptyDir.sizeLimit", `"${emptyDir?.sizeLimit}" is not a size such as 500Mi`);
  if (image) yield* within("image", required(image, ["reference"]));
  yield* oneOf("image.pullPolicy", image?.pullPolicy, ["Always", "IfNotPresent", "Never"]);
}

function* itemProblems({ items = [] }: { items?: { key?: string; path?: string }[] } = {}): Iterable<Problem> {
  for (const [index, item] of items.entries()) yield* within(`items[${index}]`, required(item, ["key", "path"]));
}

function* projectionProblems(source: Projection): Iterable<Problem> {
  yield* exactlyOne(source, ["configMap", "downwardAPI", "secret", "serviceAccountToken"]);
  for (const field of ["configMap", "secret"] as const) {
    const reference = source[field];
    if (reference) yield* within(field, [...required(reference, ["name"]), ...itemProblems(reference)]);
  }
  if (source.serviceAccountToken) yield* within("serviceAccountToken", required(source.serviceAccountToken, ["path"]));
  for (const [index, item] of [source.downwardAPI?.items].flat().entries()) {
    if (!isRecord(item)) continue;
    const problems = [...exactlyOne(item, ["fieldRef", "resourceFieldRef"]), ...required(item, ["path"])];
    yield* within(`downwardAPI.items[${index}]`, problems);
  }
}
