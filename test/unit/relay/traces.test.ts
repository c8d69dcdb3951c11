import { expect, test } from "vitest";
import { Traces } from "../../../infra/runtime/relay/traces.ts";

const service = { metadata: { namespace: "ns", name: "app" } };
const pod = { metadata: { namespace: "ns", name: "app-00001-x", labels: { "serving.knative.dev/service": "app" } } };

test("a Service and its descendants share a trace for as long as they keep changing", () => {
  const traces = new Traces();
  const first = traces.for(service, 0);
  expect([traces.for(pod, 20_000), traces.for(service, 40_000)]).toEqual([first, first]);
  expect(traces.for(service, 70_000).id).not.toBe(first.id);
});

test("a namesake in another namespace has its own trace", () => {
  const traces = new Traces();
  expect(traces.for({ metadata: { namespace: "other", name: "app" } }, 0).id).not.toBe(traces.for(service, 0).id);
});
