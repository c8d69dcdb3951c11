import { LABEL } from "../../shared/api/metadata.ts";
import { USER_PORT } from "../../shared/api/names.ts";
import { type Container, type PodSpec, servingContainer } from "../../shared/api/pod.ts";
import type { Revision } from "../../shared/api/serving.ts";
import type { Profile } from "../../shared/config/profile.ts";
import type { Settings } from "../../shared/config/settings.ts";
import { matchesLabels } from "../../shared/util/json.ts";
import { withHelper } from "./helper.ts";
import { withSidecar } from "./sidecar.ts";

const DEFAULT_PORT = 8080;

/** The pod of a defaulted Revision whose status has its images' digests. */
export function buildPodSpec(
  revision: Revision,
  settings: Settings,
  dataPlane: Profile["dataPlane"],
): PodSpec & { terminationGracePeriodSeconds?: number } {
  const {
    timeoutSeconds,
    containerConcurrency: _concurrency,
    responseStartTimeoutSeconds: _responseStart,
    idleTimeoutSeconds: _idle,
    ...given
  } = revision.spec ?? {};
  const { runtimeClasses, spreadOverNodes: spread } = settings.deployment;
  const serving = servingContainer(given);
  const port = serving?.ports?.[0]?.containerPort || DEFAULT_PORT;
  const containers = (given.containers ?? []).map((container, index) => {
    const image = revision.status?.containerStatuses?.[index]?.imageDigest || container.image;
    return buildContainer(revision, { ...container, image }, container === serving ? port : undefined);
  });
  const pod: PodSpec = {
    ...given,
    containers,
    affinity: given.affinity ?? (spread ? spreadOverNodes(revision) : undefined),
    enableServiceLinks: given.enableServiceLinks ?? settings.defaults.enableServiceLinks,
    runtimeClassName:
      given.runtimeClassName ??
      (runtimeClasses.find(({ selector }) => matchesLabels(revision.metadata.labels, selector))?.name || undefined),
  };
  if (dataPlane === "knap") return withHelper(pod, port, revision, settings);
  return { ...withSidecar(pod, port, revision, settings), terminationGracePeriodSeconds: timeoutSeconds };
}

/** `port` is given for the container that serves. */
function buildContainer({ metadata }: Revision, given: Container, port: number | undefined): Container {
  const identity = {
    ...(port && { PORT: String(port) }),
    K_REVISION: metadata.name,
    K_CONFIGURATION: metadata.labels?.[LABEL.configuration],
    K_SERVICE: metadata.labels?.[LABEL.service],
  };
  return {
    ...given,
    env: [...(given.env ?? []), ...Object.entries(identity).map(([name, value]) => ({ name, value }))],
    ports: port ? [{ name: USER_PORT, containerPort: port, protocol: "TCP" }] : undefined,
    // The last lines of the log are often the only account of a crash.
    terminationMessagePolicy: given.terminationMessagePolicy || "FallbackToLogsOnError",
  };
}

function spreadOverNodes({ metadata }: Revision): PodSpec["affinity"] {
  const podAffinityTerm = {
    labelSelector: { matchLabels: { [LABEL.revision]: metadata.name } },
    topologyKey: "kubernetes.io/hostname",
  };
  return { podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, podAffinityTerm }] } };
}
