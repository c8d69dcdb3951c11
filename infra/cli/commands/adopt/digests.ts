import type { Deployment } from "../../../../shared/api/kubernetes.ts";
import type { Container } from "../../../../shared/api/pod.ts";
import { Revision } from "../../../../shared/api/serving.ts";
import { sameJson, unlessEmpty } from "../../../../shared/util/json.ts";
import type { Repairs } from "./repairs.ts";

type Status = NonNullable<Revision["status"]>;
type Digests = Pick<Status, "containerStatuses" | "initContainerStatuses">;

export interface DigestSources {
  /** The Revision as the backup file has it. */
  saved: Revision | undefined;
  /** The Deployment that it had then. */
  deployment: Deployment | undefined;
}

/** Puts back into the status the digests that the Revision ran. Gives undefined if no source has them. */
export async function restoreDigests(
  repairs: Repairs,
  revision: Revision,
  { saved, deployment }: DigestSources,
): Promise<Revision | undefined> {
  const digests = digestsIn(saved) ?? (deployment && digestsRunBy(deployment, revision));
  if (!digests) return undefined;
  if (sameJson(digests, digestsIn(revision))) return revision;
  const source = digestsIn(saved) ? "the backup" : "its old Deployment";
  const status = { ...revision.status, ...digests };
  return repairs.update(Revision, { ...revision, status }, `image digests from ${source}`, "updateStatus");
}

export function warnOfLostDigests(repairs: Repairs, revision: Revision): void {
  const { containers = [], initContainers = [] } = revision.spec ?? {};
  const tags = [...containers, ...initContainers].flatMap(({ image = "" }) => (isPinned(image) ? [] : image));
  if (tags.length === 0) return;
  const fate = digestsIn(revision)
    ? "the one in its status is kept, and may be newer than the backup"
    : "it will run what the tag stands for now";
  const advice = "To put the old one back, give -f an export that has this Revision's status.";
  repairs.warn(Revision, revision, `the old digest of ${tags.join(", ")} cannot be had; ${fate}. ${advice}`);
}

function digestsIn(revision: Revision | undefined): Digests | undefined {
  const { containerStatuses, initContainerStatuses } = revision?.status ?? {};
  return containerStatuses?.length ? { containerStatuses, initContainerStatuses } : undefined;
}

/** An image that the Deployment has by tag never had a digest. */
function digestsRunBy(deployment: Deployment, { spec = {} }: Revision): Digests | undefined {
  const pod = deployment.spec.template?.spec;
  const running = [...(pod?.containers ?? []), ...(pod?.initContainers ?? [])];
  const images = new Map(running.map(({ name, image = "" }) => [name, image]));
  const { containers = [], initContainers = [] } = spec;
  if (![...containers, ...initContainers].every(({ name }) => images.has(name))) return undefined;
  const statusOf = ({ name }: Container): { name?: string; imageDigest?: string } => ({
    name,
    imageDigest: isPinned(images.get(name) ?? "") ? images.get(name) : undefined,
  });
  return {
    containerStatuses: containers.map(statusOf),
    initContainerStatuses: unlessEmpty(initContainers.map(statusOf)),
  };
}

function isPinned(image: string): boolean {
  return image.includes("@");
}
