// The policies of Service, Configuration, Route and Revision.
import type { Problem } from "../../shared/api/problems.ts";
import { Configuration, Revision, Route, Service } from "../../shared/api/serving.ts";
import type { ClusterApi } from "../../shared/ports/cluster.ts";
import { authorProblems } from "./authors.ts";
import { buildProblems } from "./builds.ts";
import { defaultConfiguration, defaultRevision, defaultRoute, defaultService } from "./defaulting.ts";
import { dryRunProblems } from "./dry-run.ts";
import { policy, type Submission } from "./policy.ts";
import {
  configurationProblems,
  revisionChangeProblems,
  revisionProblems,
  routeProblems,
  serviceProblems,
  templateChangeProblems,
} from "./validation.ts";
import { metadataWarnings, revisionWarnings, tagWarnings, templateWarnings } from "./warnings.ts";

async function clusterProblems(submission: Submission<Configuration>, api: ClusterApi): Promise<Problem[]> {
  return (await Promise.all([buildProblems(submission, api), dryRunProblems(submission, api)])).flat();
}

export const SERVING_POLICIES = [
  policy({
    kind: Service,
    withDefaults: defaultService,
    problems: serviceProblems,
    changeProblems: templateChangeProblems,
    clusterProblems,
    *warnings(submission: Submission<Service>) {
      yield* metadataWarnings(submission.object.metadata, "Service", submission.profile);
      yield* templateWarnings(submission);
      yield* tagWarnings(submission);
    },
  }),
  policy({
    kind: Configuration,
    withDefaults: defaultConfiguration,
    problems: configurationProblems,
    changeProblems: templateChangeProblems,
    clusterProblems,
    *warnings(submission: Submission<Configuration>) {
      yield* metadataWarnings(submission.object.metadata, "Configuration", submission.profile);
      yield* templateWarnings(submission);
    },
  }),
  policy({
    kind: Route,
    withDefaults: defaultRoute,
    problems: routeProblems,
    changeProblems: authorProblems,
    *warnings(submission: Submission<Route>) {
      yield* metadataWarnings(submission.object.metadata, "Route", submission.profile);
      yield* tagWarnings(submission);
    },
  }),
  policy({
    kind: Revision,
    withDefaults: defaultRevision,
    problems: revisionProblems,
    changeProblems: revisionChangeProblems,
    warnings: ({ object, profile }) => revisionWarnings(object, profile),
  }),
];
