import { z } from "zod";
import { podSpec } from "./pod.ts";
import {
  defineKind,
  fields,
  flag,
  integer,
  object,
  resourceFields,
  statusFields,
  stringMap,
  text,
  texts,
} from "./schema.ts";

const apiVersion = "serving.knative.dev/v1";

export const revisionSpec = podSpec.extend(
  fields({
    containerConcurrency: integer.describe("The most requests that one pod serves at once; 0 is no limit."),
    timeoutSeconds: integer.describe("How long a request may take."),
    responseStartTimeoutSeconds: integer.describe("How long the first byte of a response may take."),
    idleTimeoutSeconds: integer.describe("How long a response may pause."),
  }).shape,
);
export type RevisionSpec = z.infer<typeof revisionSpec>;

const template = fields({
  metadata: fields({ name: text, namespace: text, labels: stringMap, annotations: stringMap, finalizers: texts }).meta({
    // Tools written in Go send more, such as `creationTimestamp: null`.
    "x-kubernetes-preserve-unknown-fields": true,
  }),
  spec: revisionSpec,
}).describe("What the next Revision is made from. Every change makes a new Revision.");
export type RevisionTemplate = z.infer<typeof template>;

const trafficTarget = fields({
  revisionName: text.describe("Pins this share to one Revision."),
  configurationName: text.describe("Follows this Configuration's latest ready Revision. Only a Route may set it."),
  latestRevision: flag.describe("True when this share follows the latest ready Revision."),
  percent: integer.describe("The share of requests. All shares add up to 100."),
  tag: text.describe("Gives this target a host name of its own."),
  url: text.describe("Where the tagged target is reached. Only in status."),
});
export type TrafficTarget = z.infer<typeof trafficTarget>;

const traffic = z.array(trafficTarget).describe("How requests are shared out among Revisions.");
const latestRevisions = { latestCreatedRevisionName: text, latestReadyRevisionName: text };
const routing = { url: text, address: fields({ url: text, name: text, audience: text, CACerts: text }), traffic };
const containerStatuses = z.array(fields({ name: text, imageDigest: text }));

const service = object({
  ...resourceFields,
  spec: fields({ template, traffic }).optional(),
  status: fields({ ...statusFields, ...latestRevisions, ...routing }).optional(),
}).describe("An application: a Configuration and a Route, managed as one.");
export type Service = z.infer<typeof service>;
export const Service = defineKind(apiVersion, "Service", "services", service);

const configuration = object({
  ...resourceFields,
  spec: fields({ template }).optional(),
  status: fields({ ...statusFields, ...latestRevisions }).optional(),
}).describe("A history of Revisions, one for each generation of its template.");
export type Configuration = z.infer<typeof configuration>;
export const Configuration = defineKind(apiVersion, "Configuration", "configurations", configuration);

const revision = object({
  ...resourceFields,
  spec: revisionSpec.optional(),
  status: fields({
    ...statusFields,
    actualReplicas: integer,
    desiredReplicas: integer,
    containerStatuses,
    initContainerStatuses: containerStatuses,
    logUrl: text,
  }).optional(),
}).describe("One unchangeable version of an application's code and settings.");
export type Revision = z.infer<typeof revision>;
export const Revision = defineKind(apiVersion, "Revision", "revisions", revision);

const route = object({
  ...resourceFields,
  spec: fields({ traffic }).optional(),
  status: fields({ ...statusFields, ...routing }).optional(),
}).describe("Host names, and the Revisions that answer on them.");
export type Route = z.infer<typeof route>;
export const Route = defineKind(apiVersion, "Route", "routes", route);
