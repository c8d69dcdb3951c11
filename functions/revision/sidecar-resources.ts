import { findAnnotation } from "../../shared/api/metadata.ts";
import type { Container } from "../../shared/api/pod.ts";
import type { Revision } from "../../shared/api/serving.ts";
import { SIDECAR_RESOURCES } from "../../shared/config/deployment.ts";
import type { Settings } from "../../shared/config/settings.ts";
import { definedEntries, type StringMap, unlessEmpty } from "../../shared/util/json.ts";
import { canonicalQuantity, parseDecimal, parseQuantity } from "../../shared/util/text/numbers.ts";

const PREFIX = "queue.sidecar.serving.knative.dev/";

type Side = "requests" | "limits";

const DEFAULTS: Record<Side, StringMap> = { requests: { memory: "400Mi" }, limits: { cpu: "1", memory: "800Mi" } };
/** The least and the most that a percentage of the application's resources may come to. */
const SHARE_BOUNDS: Record<Side, Record<string, [string, string]>> = {
  requests: { cpu: ["25m", "100m"], memory: ["50Mi", "200Mi"] },
  limits: { cpu: ["40m", "500m"], memory: ["200Mi", "500Mi"] },
};

/** Each amount comes from its own annotation, else a share of the application's, else config-deployment. */
export function sidecarResources(
  { metadata }: Revision,
  application: Container,
  { deployment, features }: Settings,
): Container["resources"] {
  const percent = parseDecimal(findAnnotation(metadata.annotations, `${PREFIX}resource-percentage`) ?? "");
  const amounts = (side: Side): StringMap | undefined => {
    const configured = {
      ...(features.enabled.has("queueproxy.resource-defaults") && DEFAULTS[side]),
      ...deployment.sidecar[side],
    };
    const entries = SIDECAR_RESOURCES.map((name) => {
      const annotated = canonicalQuantity(
        metadata.annotations?.[`${PREFIX}${name}-resource-${side.slice(0, -1)}`] ?? "",
      );
      return [
        name,
        annotated ??
          shareOf(application.resources?.[side]?.[name], percent, SHARE_BOUNDS[side][name]) ??
          configured[name],
      ];
    });
    return unlessEmpty(definedEntries(Object.fromEntries(entries)));
  };
  return { requests: amounts("requests"), limits: amounts("limits") };
}

function shareOf(
  whole: string | number | undefined,
  percent: number | undefined,
  bounds: [string, string] | undefined,
): string | undefined {
  const thousandths = (quantity: string | number = ""): number => Math.ceil(Number(parseQuantity(quantity) ?? 0) / 1e6);
  if (percent === undefined || !bounds || thousandths(whole) === 0) return undefined;
  const [share, [least, most]] = [Math.trunc(thousandths(whole) * (percent / 100)), bounds];
  if (share < thousandths(least)) return least;
  if (share > thousandths(most)) return most;
  // In binary units where they fit exactly.
  return canonicalQuantity(share % 1_024_000 === 0 ? `${share / 1_024_000}Ki` : `${share}m`);
}
