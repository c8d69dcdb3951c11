import type { Container } from "../../shared/api/pod.ts";
import type { Revision } from "../../shared/api/serving.ts";
import { GOOGLE_REGISTRY, RegistryError } from "../../shared/ports/registry.ts";
import type { Pass } from "../../shared/reconcile/pass.ts";
import { unlessEmpty } from "../../shared/util/json.ts";
import { canonicalRegistry, canonicalRepository, parseImageReference } from "../../shared/util/text/image.ts";
import { credentialsFor, type Login, readLogins } from "./pull-secrets.ts";

type Status = NonNullable<Revision["status"]>;
type Digests = Pick<Status, "containerStatuses" | "initContainerStatuses">;

export function hasDigests({ spec = {}, status = {} }: Revision): boolean {
  const count = (...lists: (unknown[] | undefined)[]): number => lists.flatMap((list) => list ?? []).length;
  return count(status.containerStatuses, status.initContainerStatuses) === count(spec.containers, spec.initContainers);
}

/** Pins each image to what its tag stands for now. `asked` says whether any registry had a say. Throws a RegistryError. */
export async function resolveDigests(pass: Pass, revision: Revision): Promise<{ digests: Digests; asked: boolean }> {
  const { deployment, knap } = await pass.settings();
  let logins: Promise<Login[]> | undefined;

  const pin = async (image: string): Promise<string | undefined> => {
    const reference = parseImageReference(image);
    if (reference?.digest) return image;
    const registry = canonicalRegistry(reference?.registry);
    const skipped = deployment.unresolvedRegistries.some((entry) => canonicalRegistry(entry) === registry);
    if (!reference || !pass.registry || skipped) return undefined;

    const repository = canonicalRepository(registry, reference.repository);
    logins ??= knap.readPullSecrets ? readLogins(pass.api, revision) : Promise.resolve([]);
    const credentials = credentialsFor(registry, repository, await logins);
    const digest = await pass.registry
      .digestOf(reference, credentials, deployment.resolutionTimeoutMs)
      .catch((error: unknown) => {
        throw error instanceof RegistryError ? explained(error, image, registry, knap.readPullSecrets) : error;
      });
    return `${registry}/${repository}@${digest}`;
  };
  const pinAll = async (containers: Container[] = []): Promise<Status["containerStatuses"]> => {
    const statuses: Status["containerStatuses"] = [];
    // One at a time, so that of two failures the same one is always reported.
    for (const { name, image = "" } of containers) statuses.push({ name, imageDigest: await pin(image) });
    return unlessEmpty(statuses);
  };
  const digests = {
    containerStatuses: await pinAll(revision.spec?.containers),
    initContainerStatuses: await pinAll(revision.spec?.initContainers),
  };
  return { digests, asked: logins !== undefined };
}

function explained(
  { kind, message }: RegistryError,
  image: string,
  registry: string,
  readsSecrets: boolean,
): RegistryError {
  const skip = "add the registry to registries-skipping-tag-resolving in config-deployment";
  const advice = [
    !readsSecrets &&
      `knap may not read pull secrets: an operator can allow it with \`knap install --read-pull-secrets\`, or ${skip}.`,
    GOOGLE_REGISTRY.test(registry) &&
      "In Google Cloud, granting roles/artifactregistry.reader to the revision function's account is enough.",
  ];
  // Knative's conformance suite, and users' scripts, look for the first words.
  const sentences = [`Unable to fetch image "${image}": ${message}`, ...(kind === "denied" ? advice : [])];
  return new RegistryError(kind, sentences.filter(Boolean).join(" "));
}
