import { describe, expect, test } from "vitest";
import { QUEUED_FUNCTIONS } from "../../../functions/catalog.ts";
import { credentialsFor } from "../../../functions/revision/pull-secrets.ts";
import { RegistryError } from "../../../shared/ports/registry.ts";
import { ago, autoscaler, container, deployment, FRESH, NAMESPACE, revision } from "../../support/objects.ts";
import { OUTAGE, table } from "../../support/table.ts";

const [DEPLOYMENT, AUTOSCALER, STATUS] = [
  "Deployment app-00001-deployment",
  "PodAutoscaler app-00001",
  "status Revision app-00001",
];
const STARTS = { writes: [`create ${DEPLOYMENT}`, `create ${AUTOSCALER}`, STATUS], timer: 5 };
const DIGEST = `sha256:${"a".repeat(64)}`;
const READS_SECRETS = { "config-knap": { "read-pull-secrets": "true" } };

const using = (image, spec = {}, patch = {}) =>
  revision(1, { ...FRESH, spec: { containers: [container({ image })], ...spec }, ...patch });
const answering = { digestOf: async () => DIGEST };
const failing = (kind) => ({ digestOf: () => Promise.reject(new RegistryError(kind, "the registry says no.")) });
const wanting = (...expected) => ({
  digestOf: async (_image, credentials) =>
    credentials.map(({ username, password }) => `${username}:${password}`).join() === expected.join()
      ? DIGEST
      : failing("denied").digestOf(),
});
const pinnedTo = (imageDigest) => ({ containerStatuses: [{ name: "user-container", imageDigest }] });

const base64 = (text) => Buffer.from(text).toString("base64");
const core = (kind, name, fields) => ({ apiVersion: "v1", kind, metadata: { namespace: NAMESPACE, name }, ...fields });
const pullSecret = (name, auths) =>
  core("Secret", name, { data: { ".dockerconfigjson": base64(JSON.stringify({ auths })) } });
const PRIVATE = [
  using("reg.test/team/app:1", { imagePullSecrets: [{ name: "own" }, { name: "absent" }] }),
  core("ServiceAccount", "default", { imagePullSecrets: [{ name: "shared" }] }),
  pullSecret("own", { "reg.test/team": { auth: base64("me:p:w") }, "other.test": { username: "no", password: "no" } }),
  core("Secret", "shared", { data: { ".dockercfg": base64('{"reg.test": {"username": "us", "password": "pw"}}') } }),
];

describe("an image's tag", () =>
  table(QUEUED_FUNCTIONS.revision, "Revision app-00001", {
    "is stored as a digest before there is a Deployment": {
      objects: [using("nginx")],
      registry: answering,
      writes: [STATUS],
      timer: 0,
      status: pinnedTo(`index.docker.io/library/nginx@${DIGEST}`),
    },
    "that cannot be stored is left to the back-off, so that the registry is not asked in a loop": {
      objects: [using("nginx")],
      registry: answering,
      faults: { status: OUTAGE },
      writes: [`${STATUS} (failed)`],
      events: ["Warning UpdateFailed"],
      retry: "etcd",
    },
    "is not resolved again, and the pod runs the digest": {
      objects: [
        using(
          "nginx",
          {},
          { status: { ...pinnedTo(`reg.test/nginx@${DIGEST}`), observedGeneration: null }, conditions: null },
        ),
      ],
      registry: failing("missing"),
      ...STARTS,
      after: {
        [DEPLOYMENT]: {
          spec: {
            template: {
              spec: {
                containers: [
                  { image: `reg.test/nginx@${DIGEST}`, imagePullPolicy: "IfNotPresent" },
                  { image: "busybox:1" },
                ],
              },
            },
          },
        },
      },
    },
    "is left alone for a registry on the skip list": {
      objects: [using("dev.local/app:1")],
      registry: failing("missing"),
      ...STARTS,
      status: pinnedTo(undefined),
    },
    "is left alone for Docker Hub under any of its names": {
      objects: [using("nginx")],
      settings: { "config-deployment": { "registries-skipping-tag-resolving": "docker.io" } },
      registry: failing("missing"),
      ...STARTS,
    },
    "needs no registry when the image names a digest": {
      objects: [using(`reg.test/app@${DIGEST}`)],
      registry: failing("missing"),
      ...STARTS,
      status: pinnedTo(`reg.test/app@${DIGEST}`),
    },
    "that cannot be resolved fails the Revision, and is tried again": {
      objects: [using("reg.test/app:1")],
      registry: failing("missing"),
      writes: [STATUS],
      timer: 3600,
      conditions: { Ready: 'False ContainerMissing: Unable to fetch image "reg.test/app:1": the registry says no.' },
    },
    "is tried again sooner while the Revision is young": {
      objects: [using("eu.gcr.io/p/app:1", {}, { creationTimestamp: ago(5) })],
      settings: READS_SECRETS,
      registry: failing("denied"),
      writes: [STATUS],
      timer: 3,
      conditions: {
        Ready:
          'False ContainerMissing: Unable to fetch image "eu.gcr.io/p/app:1": the registry says no. In Google Cloud, granting',
      },
    },
    "that resolves at last ends the failure": {
      timer: 0,
      objects: [
        using(
          "reg.test/app:1",
          {},
          {
            status: { containerStatuses: null },
            conditions: { Ready: "False ContainerMissing", ContainerHealthy: "False ContainerMissing" },
          },
        ),
      ],
      registry: answering,
      writes: [STATUS],
      conditions: { Ready: "Unknown Deploying" },
    },
    "of a running Revision is never looked up": {
      objects: [revision(), deployment(), autoscaler()],
      registry: failing("missing"),
    },
    "is resolved with its own registry's pull secrets, and no others": {
      objects: PRIVATE,
      settings: READS_SECRETS,
      registry: wanting("me:p:w", "us:pw"),
      timer: 0,
      writes: [STATUS],
      status: pinnedTo(`reg.test/team/app@${DIGEST}`),
    },
    "says so when it is denied and pull secrets may not be read": {
      objects: PRIVATE,
      registry: wanting("me:p:w", "us:pw"),
      writes: [STATUS],
      timer: 3600,
      conditions: {
        Ready:
          'False ContainerMissing: Unable to fetch image "reg.test/team/app:1": the registry says no. knap may not read pull secrets',
      },
    },
  }));

test.each([
  ["https://index.docker.io/v1/", "index.docker.io", true],
  ["docker.io", "index.docker.io", true],
  ["*.reg.test", "eu.reg.test", true],
  ["reg.test/team/", "reg.test", true],
  ["*.reg.test", "a.b.reg.test", false],
  ["reg.test", "reg.test.evil.test", false],
  ["reg.test", "regxtest", false],
  ["reg.test", "reg.test:5000", false],
  ["reg.test/tea", "reg.test", false],
  ["", "reg.test", false],
])("a login for %j and the image %s/team/app: %s", (scope, registry, applies) => {
  expect(credentialsFor(registry, "team/app", [{ scope, credential: {} }])).toHaveLength(Number(applies));
});
