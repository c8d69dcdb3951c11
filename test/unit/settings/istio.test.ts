import { expect, test } from "vitest";
import { describeProblems } from "../../../shared/api/problems.ts";
import { gatewaysFor } from "../../../shared/config/istio.ts";
import { configProblems, parseSettings } from "../../../shared/config/settings.ts";

const read = (data) => parseSettings({ "config-istio": data }).istio;
const entry = (name, labelSelector?) => ({ namespace: "edge", name, service: "edge.example.com.", labelSelector });
const external = (...entries) => ({ "external-gateways": JSON.stringify(entries) });

test("the older format names a gateway in each key, and the other side keeps its default", () => {
  expect(read({ "gateway.edge.a.b": "a.example.com", "gateway.plain": "b.example.com" })).toMatchObject({
    external: [
      { namespace: "edge", name: "a.b", service: "a.example.com" },
      { namespace: "knative-serving", name: "plain" },
    ],
    local: [{ name: "knative-local-gateway" }],
  });
});

test.for([
  [{ key: "team", operator: "In", values: ["blue"] }, "chosen"],
  [{ key: "team", operator: "In", values: ["red"] }, "usual"],
  [{ key: "team", operator: "NotIn", values: ["blue"] }, "usual"],
  [{ key: "zone", operator: "NotIn", values: ["blue"] }, "chosen"],
  [{ key: "team", operator: "Exists" }, "chosen"],
  [{ key: "team", operator: "DoesNotExist" }, "usual"],
  [{ key: "constructor", operator: "Exists" }, "usual"],
])("the requirement %j gives the %s gateway", ([requirement, name]) => {
  const settings = read(external(entry("usual"), entry("chosen", { matchExpressions: [requirement] })));
  expect(gatewaysFor(settings.external, { team: "blue" })).toMatchObject([{ name }]);
});

test.for([
  ["both formats", { ...external(), "gateway.a": "a.example.com" }, /mix two formats/],
  ["two defaults", external(entry("a"), entry("b")), /exactly one gateway without/],
  ["no default", external(entry("a", {})), /exactly one gateway without/],
  ["no service", external({ namespace: "edge", name: "a" }), /^data\.external-gateways/],
  ["a misspelt selector", external(entry("a"), entry("b", { matchLabel: {} })), /^data\.external-gateways/],
  ["a URL for a host", { "local-gateway.a": "http://a" }, /^data\.local-gateway\.a/],
])("%s is refused", ([, data, expected]) => {
  expect(describeProblems(configProblems("config-istio", data))).toMatch(expected);
});
