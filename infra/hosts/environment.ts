import { PROFILES, type Profile } from "../../shared/config/profile.ts";
import { clusterName } from "../../shared/events/message.ts";
import { UserError } from "../../shared/util/errors.ts";

export function profileNamed(name: string): Profile {
  const profile = PROFILES.find((candidate) => candidate.name === name);
  if (!profile)
    throw new UserError(`There is no profile "${name}". Choose from: ${PROFILES.map(({ name }) => name).join(", ")}.`);
  return profile;
}

export function checkedClusterName(name: string): string {
  if (clusterName.safeParse(name).success) return name;
  throw new UserError(
    `"${name}" cannot name a cluster. Use up to 40 lower-case letters, digits and dashes, starting with a letter.`,
  );
}
