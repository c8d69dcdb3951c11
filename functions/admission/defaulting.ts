import { controllerOf } from "../../shared/api/metadata.ts";
import type { Configuration, Revision, RevisionTemplate, Route, Service } from "../../shared/api/serving.ts";
import { defaultRevisionSpec, defaultServiceTraffic, defaultTraffic } from "../../shared/serving/defaults.ts";
import { normalTemplateMetadata } from "../../shared/serving/normal-form.ts";
import { signed } from "./authors.ts";
import { templateWithBuildHash } from "./builds.ts";
import type { Submission } from "./policy.ts";
import { sameTemplate } from "./validation.ts";

export function defaultService(submission: Submission<Service>): Service {
  const { spec } = submission.object;
  return signed(submission, {
    ...spec,
    template: defaultTemplate(submission),
    traffic: defaultServiceTraffic(spec?.traffic),
  });
}

export function defaultConfiguration(submission: Submission<Configuration>): Configuration {
  // A Service's template has had its defaults. Adding newer ones would make a Revision that nobody asked for.
  const owned = controllerOf(submission.object)?.kind === "Service";
  const template = owned ? templateWithBuildHash(submission) : defaultTemplate(submission);
  return signed(submission, { ...submission.object.spec, template });
}

export function defaultRoute(submission: Submission<Route>): Route {
  const { spec } = submission.object;
  return signed(submission, { ...spec, traffic: defaultTraffic(spec?.traffic) });
}

export function defaultRevision({ object, old, settings }: Submission<Revision>): Revision {
  return old ? object : { ...object, spec: defaultRevisionSpec(object.spec, object.metadata, settings) };
}

/** A template that says nothing new is stored as it was, so that an edit of traffic or labels makes no Revision. */
function defaultTemplate(submission: Submission<Configuration>): RevisionTemplate | undefined {
  const { object, old, settings } = submission;
  const template = templateWithBuildHash(submission);
  if (old && sameTemplate(template, old.spec?.template, object.metadata, settings)) return old.spec?.template;
  const spec = defaultRevisionSpec(template?.spec, object.metadata, settings);
  // As in Knative, an update leaves this default to the Revision.
  return {
    ...template,
    metadata: normalTemplateMetadata(template?.metadata),
    spec: old ? { ...spec, enableServiceLinks: template?.spec?.enableServiceLinks } : spec,
  };
}
