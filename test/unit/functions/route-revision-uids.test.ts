import { describe } from "vitest";
import { QUEUED_FUNCTIONS } from "../../../functions/catalog.ts";
import { dropIn } from "../../../shared/config/profile.ts";
import { mappingIngress } from "../../support/domains.ts";
import {
  configuration,
  externalRule,
  ingress,
  latestIs,
  pinned,
  placeholder,
  revision,
  route,
  rulesTo,
  split,
} from "../../support/objects.ts";
import { exactly, table } from "../../support/table.ts";

const rows = (rows) => table(QUEUED_FUNCTIONS.route, "Route app", rows);
const [UPDATE, STATUS] = ["update Ingress app", "status Route app"];
const { "Knap-Revision-Uid": _uid, ...appendHeaders } = split(1).appendHeaders;
const WITHOUT_UID = rulesTo({ ...split(1), appendHeaders });
const OTHERS = [configuration(), revision(), placeholder()];
const routedBy = (rules) => ({ "Ingress app": { spec: { rules: exactly(rules) } } });

describe("a Revision's UID", () =>
  rows({
    "is added to an Ingress that the first release stored": {
      objects: [route(), ingress(1, { spec: { rules: WITHOUT_UID } }), ...OTHERS],
      writes: [UPDATE, STATUS],
      after: routedBy(rulesTo(split(1))),
    },
    "also where the last good routing stays in place": {
      objects: [
        route({ generation: 2, spec: { traffic: [pinned(7)] } }),
        ingress(1, { spec: { rules: WITHOUT_UID } }),
        ...OTHERS,
      ],
      writes: [UPDATE, STATUS],
      conditions: { Ready: "False RevisionMissing" },
      after: routedBy(rulesTo(split(1))),
    },
    "is not for Knative's activator": {
      objects: [route(), ingress(), ...OTHERS],
      profile: dropIn,
      writes: [UPDATE, STATUS],
      after: routedBy(WITHOUT_UID),
    },
  }));

const MOVED_ON = [
  route({ status: { traffic: [{ revisionName: "app-00002", percent: 100, latestRevision: true }] } }),
  ...[
    configuration({ generation: 2, status: { observedGeneration: 2, ...latestIs(2, 2) } }),
    revision(1),
    revision(2),
    ingress(2),
    placeholder(),
  ],
];
const mappedTo = (number, patch?) => mappingIngress({ spec: { rules: [externalRule([split(number)])] }, ...patch });

describe("a Revision that the Route has left", () =>
  rows({
    "stays routed while a DomainMapping sends to it": { objects: [...MOVED_ON, mappedTo(1)] },
    "and until the gateway has switched that domain too": { objects: [...MOVED_ON, mappedTo(2, { generation: 2 })] },
    "and no longer": { objects: [...MOVED_ON, mappedTo(2)], writes: ["update Revision app-00001"] },
  }));
