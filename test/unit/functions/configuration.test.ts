import { describe } from "vitest";
import { QUEUED_FUNCTIONS } from "../../../functions/catalog.ts";
import { ApiError } from "../../../shared/util/errors.ts";
import {
  ago,
  CRASHED,
  configuration,
  DELETING,
  FOREIGN,
  FRESH,
  KINDS,
  latestIs,
  ownerReference,
  patched,
  ROUTES,
  ROUTING_MODIFIED,
  ROUTING_STATE,
  revision,
  SERVING,
  STARTING,
  unrouted,
  withImage,
} from "../../support/objects.ts";
import { exactly, OUTAGE, table } from "../../support/table.ts";

const rows = (rows) => table(QUEUED_FUNCTIONS.configuration, "Configuration app", rows);
const ROLLED_BACK_AT = "knap.dev/rolled-back-at";
const STATUS = "status Configuration app";
const SECOND = { generation: 2, spec: withImage("hello:2") };
/** A Configuration that waits for its latest Revision. */
const awaiting = (created, ready) =>
  configuration({
    generation: created,
    status: { observedGeneration: created, ...latestIs(created, ready) },
    conditions: { Ready: "Unknown" },
  });

describe("one Revision for each generation", () =>
  rows({
    "a Configuration that is gone needs nothing": { objects: [] },
    "a converged Configuration is left alone": { objects: [configuration(), revision()] },
    "a Configuration that is being deleted gets no Revision": { objects: [configuration(DELETING)] },
    "the first Revision is defaulted, labelled and born routed": {
      objects: [configuration(FRESH)],
      writes: ["create Revision app-00001", STATUS],
      events: ["Normal Created"],
      conditions: { Ready: "Unknown" },
      status: latestIs(1, undefined),
      after: {
        "Revision app-00001": {
          metadata: {
            labels: exactly(revision().metadata.labels),
            annotations: exactly({ [ROUTES]: "app", [ROUTING_MODIFIED]: ago(0) }),
            ownerReferences: [ownerReference("Configuration app")],
          },
          spec: exactly(revision().spec),
        },
      },
    },
    "without a Route the Revision is pending": {
      objects: [configuration({ ...FRESH, ...FOREIGN })],
      writes: ["create Revision app-00001", STATUS],
      events: ["Normal Created"],
      after: {
        "Revision app-00001": {
          metadata: {
            labels: { [ROUTING_STATE]: "pending", [`${SERVING}/service`]: undefined },
            annotations: { [ROUTES]: undefined },
          },
        },
      },
    },
    "the Revision takes the template's metadata and its last modifier, not the Configuration's own": {
      objects: [
        configuration({
          ...FRESH,
          labels: { outer: "1" },
          annotations: { [`${SERVING}/lastModifier`]: "ada" },
          spec: { template: { metadata: { labels: { inner: "1" }, annotations: { note: "hi" } } } },
        }),
      ],
      writes: ["create Revision app-00001", STATUS],
      events: ["Normal Created"],
      after: {
        "Revision app-00001": {
          metadata: {
            labels: { inner: "1", outer: undefined },
            annotations: { note: "hi", [`${SERVING}/creator`]: "ada" },
          },
        },
      },
    },
    "config-defaults fills in a new Revision": {
      objects: [configuration(FRESH)],
      settings: { "config-defaults": { "revision-timeout-seconds": "20", "revision-cpu-request": "0.1" } },
      writes: ["create Revision app-00001", STATUS],
      events: ["Normal Created"],
      after: {
        "Revision app-00001": {
          spec: { timeoutSeconds: 20, containers: [{ resources: { requests: { cpu: "100m" } } }] },
        },
      },
    },
    "a new generation gets a new Revision, and the old one stays the latest ready": {
      objects: [configuration(SECOND), revision()],
      writes: ["create Revision app-00002", STATUS],
      events: ["Normal Created"],
      conditions: { Ready: "Unknown" },
      status: latestIs(2, 1),
    },
    "a Revision made before a lost status write is found, not made twice": {
      objects: [configuration(SECOND), revision(), revision(2, FRESH)],
      writes: [STATUS],
      status: latestIs(2, 1),
    },
    "a Revision with a generated name is found by its generation": {
      objects: [configuration(FRESH), revision(1, { ...FRESH, name: "app-x7k2p" })],
      writes: [STATUS],
      status: { latestCreatedRevisionName: "app-x7k2p" },
    },
    "losing the race to create is no failure that a user sees": {
      objects: [configuration(FRESH)],
      before: { "create Revision": async (cluster) => cluster.seed(KINDS.Revision, revision(1, FRESH)) },
      writes: ["create Revision app-00001 (failed)"],
      retry: "already exists",
    },
    "a deleted latest Revision is made again": {
      objects: [configuration()],
      writes: ["create Revision app-00001", STATUS],
      events: ["Normal Created"],
      conditions: { Ready: "Unknown" },
    },
    "a latest Revision that is being deleted is waited for": {
      objects: [configuration(), revision(1, DELETING)],
      writes: [STATUS],
      conditions: { Ready: "Unknown OutOfDate" },
    },
    "the Revision of an earlier Configuration of this name is not mistaken for its own": {
      objects: [configuration(FRESH), revision(1, { owner: "Configuration app earlier" })],
      writes: [STATUS],
      conditions: { Ready: "Unknown OutOfDate" },
      status: latestIs(undefined, undefined),
    },
  }));

const blue = (image, more = {}) => configuration({ generation: 3, spec: withImage(image, "app-blue"), ...more });

describe("a chosen name", () =>
  rows({
    "a free name is used": {
      objects: [blue("hello:2"), revision()],
      writes: ["create Revision app-blue", STATUS],
      events: ["Normal Created"],
      status: { latestCreatedRevisionName: "app-blue" },
    },
    "the Revision of this generation is accepted whatever its spec": {
      objects: [blue("hello:9"), revision(), revision(3, { ...STARTING, name: "app-blue" })],
      writes: [STATUS],
      status: { latestCreatedRevisionName: "app-blue" },
    },
    "an older Revision with the same spec is reused, though it has gained labels": {
      objects: [
        blue("hello:1", { status: latestIs(2, 2) }),
        revision(1, { name: "app-blue", labels: { audited: "yes" } }),
        revision(2),
      ],
      writes: [STATUS],
      events: ["Normal LatestReadyUpdate"],
      conditions: { Ready: "True" },
      status: {
        latestCreatedRevisionName: "app-blue",
        latestReadyRevisionName: "app-blue",
        annotations: { [ROLLED_BACK_AT]: "3" },
      },
    },
    "an older Revision with another spec is a conflict, which no retry would end": {
      objects: [blue("hello:9", { status: latestIs(2, 2) }), revision(1, { name: "app-blue" }), revision(2)],
      writes: [STATUS],
      conditions: { Ready: 'False RevisionFailed: The name "app-blue" is taken by a Revision with another spec' },
      status: latestIs(2, 2),
    },
    "someone else's Revision is a conflict, even with the same spec": {
      objects: [blue("hello:1"), revision(1, { name: "app-blue", owner: "Configuration other" })],
      writes: [STATUS],
      conditions: { Ready: 'False RevisionFailed: The name "app-blue" is taken by a Revision that belongs to' },
    },
    "the name cannot be looked up": {
      objects: [blue("hello:1")],
      faults: { "get Revision": OUTAGE },
      writes: [STATUS],
      events: ["Warning InternalError"],
      conditions: { Ready: "Unknown NewObservedGenFailure" },
      retry: "etcd",
    },
  }));

describe("latest created and latest ready", () =>
  rows({
    "a Revision with no status changes nothing": { objects: [awaiting(1, null), revision(1, FRESH)] },
    "a Revision that is starting changes nothing": { objects: [awaiting(1, null), revision(1, STARTING)] },
    "what a starting Revision waits for is passed on": {
      objects: [awaiting(1, null), revision(1, { conditions: { Ready: "Unknown Deploying: no Secret" } })],
      writes: [STATUS],
      conditions: { Ready: 'Unknown: Revision "app-00001" is not ready yet: no Secret' },
    },
    "the first ready Revision makes the Configuration ready": {
      objects: [awaiting(1, null), revision()],
      writes: [STATUS],
      events: ["Normal ConfigurationReady", "Normal LatestReadyUpdate"],
      conditions: { Ready: "True" },
      status: latestIs(1, 1),
    },
    "a later ready Revision only moves the latest ready": {
      objects: [awaiting(2, 1), revision(), revision(2)],
      writes: [STATUS],
      events: ["Normal LatestReadyUpdate"],
      status: latestIs(2, 2),
    },
    "a failed Revision fails the Configuration, and the latest ready stays": {
      objects: [awaiting(2, 1), revision(), revision(2, CRASHED)],
      writes: [STATUS],
      events: ["Warning LatestCreatedFailed"],
      conditions: { Ready: 'False RevisionFailed: Revision "app-00002" failed: Container "user-container" exited' },
      status: latestIs(2, 1),
    },
    "a new account of the same failure makes no second Event": {
      objects: [
        configuration({ conditions: { Ready: 'False RevisionFailed: Revision "app-00001" failed: at first' } }),
        revision(1, CRASHED),
      ],
      writes: [STATUS],
    },
    "a Revision that fails after it was ready has an Event of its own": {
      objects: [configuration(), revision(1, CRASHED)],
      writes: [STATUS],
      events: ["Warning LatestReadyFailed"],
      status: latestIs(1, 1),
    },
    "a superseded Revision that becomes ready takes over until the newest does": {
      objects: [awaiting(3, 1), revision(), revision(2), revision(3, STARTING)],
      writes: [STATUS],
      events: ["Normal LatestReadyUpdate"],
      conditions: { Ready: "Unknown" },
      status: latestIs(3, 2),
    },
    "the latest ready never goes back to an older Revision": {
      objects: [awaiting(3, 2), revision(), revision(2, CRASHED), revision(3, STARTING)],
    },
    "the Revision that was rolled back from does not come back with the next update": {
      objects: [
        patched(awaiting(4, 1), { status: { annotations: { [ROLLED_BACK_AT]: "3" } } }),
        revision(),
        revision(2, unrouted("reserve", 60)),
        revision(4, STARTING),
      ],
    },
    "but one that is made after the rollback takes over, and the rollback is forgotten": {
      objects: [
        patched(awaiting(5, 1), { status: { annotations: { [ROLLED_BACK_AT]: "3" } } }),
        ...[revision(), revision(2), revision(4), revision(5, STARTING)],
      ],
      writes: [STATUS],
      events: ["Normal LatestReadyUpdate"],
      status: { ...latestIs(5, 4), annotations: { [ROLLED_BACK_AT]: undefined } },
    },
    "a Route that marks the latest ready late is no rollback, even if a generation has no Revision": {
      objects: [
        awaiting(4, 1),
        revision(1, { annotations: { [ROUTING_MODIFIED]: ago(60) } }),
        revision(2),
        revision(4, STARTING),
      ],
      writes: [STATUS],
      events: ["Normal LatestReadyUpdate"],
      status: latestIs(4, 2),
    },
    "when the latest ready is deleted, the newest ready one that is left stands in": {
      objects: [awaiting(4, 3), revision(), revision(2), revision(4, STARTING)],
      writes: [STATUS],
      events: ["Normal LatestReadyUpdate"],
      status: latestIs(4, 2),
    },
    "a Ready status that is none of the three is an error": {
      objects: [awaiting(1, null), revision(1, { conditions: { Ready: "Perhaps" } })],
      writes: [STATUS],
      events: ["Warning InternalError"],
      retry: "Perhaps",
    },
  }));

describe("failing calls", () =>
  rows({
    "the Configuration cannot be read": { objects: [], faults: { "get Configuration": OUTAGE }, retry: "etcd" },
    "the Revisions cannot be listed, so none is made": {
      objects: [configuration(FRESH)],
      faults: { "list Revision": OUTAGE },
      writes: [STATUS],
      events: ["Warning InternalError"],
      retry: "etcd",
    },
    "a refused Revision fails the Configuration": {
      objects: [configuration(SECOND), revision()],
      faults: { "create Revision": new ApiError(422, "Invalid", "bad image") },
      writes: ["create Revision app-00002 (failed)", STATUS],
      events: ["Warning CreationFailed"],
      conditions: { Ready: 'False RevisionFailed: Could not create Revision "app-00002": bad image' },
      status: latestIs(1, 1),
      retry: "bad image",
    },
    "an outage while creating is not a failed deploy": {
      objects: [configuration(SECOND), revision()],
      faults: { "create Revision": OUTAGE },
      writes: ["create Revision app-00002 (failed)", STATUS],
      events: ["Warning CreationFailed"],
      conditions: { Ready: "Unknown CreationFailed" },
      retry: "etcd",
    },
    "a status that cannot be written announces no transition": {
      objects: [awaiting(1, null), revision()],
      faults: { "status Configuration": OUTAGE },
      writes: [`${STATUS} (failed)`],
      events: ["Warning UpdateFailed"],
      retry: "etcd",
    },
  }));
