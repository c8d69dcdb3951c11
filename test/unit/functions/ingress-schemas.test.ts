import { HTTPRoute } from "@kubernetes-models/gateway-api/gateway.networking.k8s.io/v1/HTTPRoute";
import { VirtualService } from "@kubernetes-models/istio/networking.istio.io/v1beta1/VirtualService";
import { describe, expect, test } from "vitest";
import { gatewayApi } from "../../../functions/ingress/http-route.ts";
import { istio } from "../../../functions/ingress/virtual-service.ts";
import { sitesOf } from "../../../shared/api/sites.ts";
import { parseSettings } from "../../../shared/config/settings.ts";
import { RULE_SETS, withRules } from "../../support/ingresses.ts";

const settings = parseSettings({
  "config-gateway": { "external-gateways": "[{gateway: a/public}]", "local-gateways": "[{gateway: a/private}]" },
});

function childrenOf(provider, rules) {
  const ingress = withRules(rules);
  return JSON.parse(JSON.stringify(sitesOf(ingress).flatMap((site) => provider.build(ingress, site, settings))));
}

describe.for([
  [
    "HTTPRoute",
    gatewayApi,
    HTTPRoute,
    {
      "a port in quotes": (spec) => Object.assign(spec.rules[0].backendRefs[0], { port: "80" }),
      "an unknown match": (spec) => Object.assign(spec.rules[0].matches[0].path, { type: "Prefix" }),
      "too many rules": (spec) => Object.assign(spec, { rules: Array(17).fill(spec.rules[0]) }),
    },
  ],
  [
    "VirtualService",
    istio,
    VirtualService,
    {
      "a port that is no object": (spec) => Object.assign(spec.http[0].route[0].destination, { port: 80 }),
      "a weight in quotes": (spec) => Object.assign(spec.http[0].route[0], { weight: "30" }),
      "one gateway for a list": (spec) => Object.assign(spec, { gateways: "mesh" }),
    },
  ],
])("the published schema of %s", ([, provider, Model, mistakes]) => {
  test.for(Object.entries(RULE_SETS))("accepts %s", ([, rules]) => {
    const children = childrenOf(provider, rules);
    expect(children).not.toEqual([]);
    expect(provider.kind.apiVersion).toBe(Model.apiVersion);
    for (const child of children) new Model(child).validate();
  });

  test.for(Object.entries(mistakes))("refuses %s", ([, spoil]) => {
    const [child] = childrenOf(provider, RULE_SETS["a split"]);
    spoil(child.spec);
    expect(() => new Model(child).validate()).toThrow(/spec/);
  });
});
