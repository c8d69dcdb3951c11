import type { Problem } from "../../shared/api/problems.ts";
import type { Kind, Resource } from "../../shared/api/schema.ts";
import type { Profile } from "../../shared/config/profile.ts";
import type { Settings } from "../../shared/config/settings.ts";
import type { ClusterApi } from "../../shared/ports/cluster.ts";
import type { User } from "../../shared/reconcile/admission.ts";

/** A create, or with `old` an update. */
export interface Submission<T> {
  object: T;
  old: T | undefined;
  namespace: string;
  user: User;
  dryRun: boolean;
  settings: Settings;
  profile: Profile;
}

/** What admission does with one kind. */
export interface Policy<T extends Resource> {
  kind: Kind<T>;
  withDefaults?(submission: Submission<T>): T;
  /** On an update, those that the old object had too are let through. */
  problems(object: T, settings: Settings): Iterable<Problem>;
  changeProblems?(object: T, old: T, settings: Settings): Iterable<Problem>;
  /** What only the API server can tell. It is asked once nothing else is wrong. */
  clusterProblems?(submission: Submission<T>, api: ClusterApi): Promise<Problem[]>;
  warnings?(submission: Submission<T>): Iterable<Problem>;
}

export const policy = <T extends Resource>(typed: Policy<T>): Policy<Resource> => typed;
