import { expect, test } from "vitest";
import { Pacer } from "../../../infra/runtime/relay/pacer.ts";
import { keyText } from "../../../shared/events/keys.ts";
import { TRIGGERS } from "../../../shared/events/triggers.ts";
import { outlineOf } from "../../../shared/events/urgency.ts";
import { mapping } from "../../support/domains.ts";
import {
  autoscaler,
  configuration,
  DELETING,
  deployment,
  KINDS,
  kindName,
  patched,
  placeholder,
  pod,
  revision,
  route,
  service,
} from "../../support/objects.ts";

const created = (after) => ({ after });
const deleted = (before) => ({ before });
const edited = (object) => ({ before: object, after: object });
const reported = (object) => ({ before: object, after: object, statusOnly: true });

/** Each key that the changes lead to, as "function/name@seconds", in the order of sending. */
function sent(...changes) {
  const [holds, keys] = [[], []];
  let now = 0;
  const pacer = new Pacer((release, ms) => holds.push({ release, ms }));
  const send = (key) => keys.push(`${keyText(key).replace("/shop/", "/")}@${now / 1000}`);
  for (const change of changes) {
    const trigger = TRIGGERS.find(({ kind }) => kind === KINDS[kindName(change.after ?? change.before)]);
    for (const key of pacer.changed(trigger, change, send)) send(key);
  }
  for (const { release, ms } of holds.sort((a, b) => a.ms - b.ms)) {
    now = ms;
    release();
  }
  return keys;
}

test.each([
  [
    "a new child is urgent only for its own function",
    created(configuration()),
    "configuration/app@0 route/app@3 service/app@3",
  ],
  ["so is an edit", edited(configuration()), "configuration/app@0 route/app@1 service/app@1"],
  [
    "a status is urgent only for the others",
    reported(configuration()),
    "route/app@0 service/app@0 configuration/app@1",
  ],
  [
    "a deletion is urgent for all",
    deleted(autoscaler()),
    "pod-autoscaler/app-00001@0 revision/app-00001@0 sweep/name-freed@1",
  ],
  ["so is its beginning", edited(route(DELETING)), "route/app@0 service/app@0"],
  [
    "a Route hears of a ready Revision from its Configuration",
    reported(revision()),
    "configuration/app@0 revision/app-00001@1 route/app@1",
  ],
  [
    "a Revision hears of ready pods from its autoscaler",
    reported(deployment()),
    "pod-autoscaler/app-00001@0 revision/app-00001@1",
  ],
  ["and so looks at a pod a moment later", reported(pod()), "revision/app-00001@1"],
])("%s", (_title, change, expected) => {
  expect(sent(change).join(" ")).toBe(expected);
});

test("held keys are merged, at the earliest of their times", () => {
  const keys = sent(created(route()), edited(route()), reported(service()), reported(service()));
  expect(keys.filter((key) => key.startsWith("service"))).toEqual(["service/app@1"]);
});

test("an urgent key stands for one that was held before it, but not for one that comes after", () => {
  expect(sent(reported(service()), edited(service()))).toEqual(["service/app@0"]);
  expect(sent(reported(service()), edited(service()), created(route()))).toEqual([
    ...["service/app@0", "route/app@0", "service/app@3"],
  ]);
});

const MANUAL = { annotations: { "knap.dev/manual": "true" } };
test.each([
  ["a Service's Route", [created(route())], revision(), []],
  ["a Route of its own", [created(route({ owner: null }))], revision(), ["sweep/target-created@1"]],
  ["such a Route in another namespace", [created(route({ owner: null, namespace: "zoo" }))], revision(), []],
  ["a Service in manual mode", [edited(service(MANUAL))], configuration(), ["sweep/target-created@1"]],
  ["one that has left it", [edited(service(MANUAL)), edited(service())], configuration(), []],
  ["no DomainMapping", [], placeholder(), []],
  ["a DomainMapping", [created(mapping())], placeholder(), ["sweep/address-created@1"]],
  ["one that has gone", [created(mapping()), deleted(mapping())], placeholder(), []],
])("the sweeps for a new object, beside %s", (_title, earlier, object, expected) => {
  expect(sent(...earlier, created(object)).filter((key) => key.startsWith("sweep"))).toEqual(expected);
});

test("a Service that turns manual wakes its Route, which may have missed a target until then", () => {
  expect(sent(edited(service(MANUAL)))).toEqual(["service/app@0", "route/app@0"]);
});

test.each([
  { generation: 2 },
  { labels: { a: "b" } },
  { annotations: { a: "b" } },
  { finalizers: ["a"] },
  { ownerReferences: null },
  DELETING,
])("a change of %j is more than one of status", (metadata) => {
  const stored = route({ generation: 1 });
  expect(outlineOf(patched(stored, { metadata }))).not.toBe(outlineOf(stored));
  expect(outlineOf(patched(stored, { metadata: { resourceVersion: "9" }, status: null }))).toBe(outlineOf(stored));
});
