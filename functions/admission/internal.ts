// The internal kinds. The API server asks only about those without an owner, which no controller has made.
import { Certificate } from "../../shared/api/domains.ts";
import { Ingress, type IngressPath, PodAutoscaler, ServerlessService } from "../../shared/api/internal.ts";
import { isDnsLabel } from "../../shared/api/names.ts";
import { type Problem, problem, within } from "../../shared/api/problems.ts";
import { object, opaque, resourceFields } from "../../shared/api/schema.ts";
import { isQualifiedName } from "../../shared/api/traffic.ts";
import { AUTOSCALING_PREFIX, HPA_CLASS, KPA_CLASS } from "../../shared/serving/scale.ts";
import { limitProblems } from "../../shared/serving/validation/revision-spec.ts";
import { oneOf, required } from "../../shared/serving/validation/rules.ts";
import { ownField } from "../../shared/util/json.ts";
import { scalingProblems } from "./annotations.ts";
import { policy } from "./policy.ts";
import { nameProblems } from "./validation.ts";

const PROTOCOLS = ["http1", "h2c"];
const DEFAULT_METRICS = { [KPA_CLASS]: "concurrency", [HPA_CLASS]: "cpu" };

const podAutoscalerPolicy = policy({
  kind: PodAutoscaler,
  withDefaults({ object, settings }) {
    const annotations = { ...object.metadata.annotations };
    const scaler = annotations[`${AUTOSCALING_PREFIX}class`] ?? settings.autoscaler.class;
    annotations[`${AUTOSCALING_PREFIX}class`] = scaler;
    annotations[`${AUTOSCALING_PREFIX}metric`] ??= ownField(DEFAULT_METRICS, scaler) ?? "";
    return { ...object, metadata: { ...object.metadata, annotations } };
  },
  *problems({ metadata, spec = {} }, settings) {
    yield* nameProblems(metadata);
    yield* scalingProblems(metadata.annotations, settings.autoscaler);
    yield* within("spec.scaleTargetRef", referenceProblems(spec.scaleTargetRef));
    yield* within("spec", limitProblems(spec, settings.defaults));
    yield* oneOf("spec.protocolType", spec.protocolType, PROTOCOLS);
  },
});

const metricPolicy = policy({
  kind: {
    apiVersion: PodAutoscaler.apiVersion,
    kind: "Metric",
    plural: "metrics",
    schema: object({ ...resourceFields, spec: opaque.optional() }),
  },
  *problems({ metadata, spec = {} }, settings) {
    yield* nameProblems(metadata);
    yield* scalingProblems(metadata.annotations, settings.autoscaler);
    if (!Object.values(spec).some(Boolean)) yield problem("spec", "is required");
  },
});

const serverlessServicePolicy = policy({
  kind: ServerlessService,
  *problems({ spec = {} }) {
    yield* within("spec", required(spec, ["mode"]));
    yield* oneOf("spec.mode", spec.mode, ["Proxy", "Serve"]);
    if ((spec.numActivators ?? 0) < 0) yield problem("spec.numActivators", "cannot be negative");
    yield* within("spec.objectRef", referenceProblems(spec.objectRef));
    yield* oneOf("spec.protocolType", spec.protocolType, PROTOCOLS);
  },
});

const ingressPolicy = policy({
  kind: Ingress,
  withDefaults({ object }) {
    const ingress = structuredClone(object);
    for (const rule of ingress.spec?.rules ?? []) {
      rule.visibility ||= "ExternalIP";
      for (const { splits: [only, other] = [] } of rule.http?.paths ?? []) if (only && !other) only.percent ||= 100;
    }
    return ingress;
  },
  *problems({ metadata, spec: { rules = [], tls = [], httpOption } = {} }) {
    if (rules.length === 0) yield problem("spec.rules", "needs at least one rule");
    for (const [index, { http }] of rules.entries()) {
      const at = `spec.rules[${index}].http`;
      if (!http?.paths?.length) yield problem(http ? `${at}.paths` : at, "needs at least one path");
      for (const [n, path] of (http?.paths ?? []).entries())
        yield* within(`${at}.paths[${n}]`, splitProblems(path, metadata.namespace));
    }
    for (const [index, entry] of tls.entries())
      yield* within(`spec.tls[${index}]`, required(entry, ["secretName", "secretNamespace"]));
    yield* oneOf("spec.httpOption", httpOption, ["Enabled", "Redirected"]);
  },
});

const certificatePolicy = policy({
  kind: Certificate,
  *problems({ spec = {} }) {
    const { dnsNames = [], domain } = spec;
    yield* within("spec", required(spec, ["secretName"]));
    if (dnsNames.length === 0) yield problem("spec.dnsNames", "needs at least one name");
    else if (domain && !dnsNames.some((name) => `.${name}`.endsWith(`.${domain}`)))
      yield problem("spec.domain", "none of the dnsNames is in this domain");
    for (const [index, name] of dnsNames.entries()) if (!name) yield problem(`spec.dnsNames[${index}]`, "is empty");
  },
});

export const INTERNAL_POLICIES = [
  podAutoscalerPolicy,
  metricPolicy,
  serverlessServicePolicy,
  ingressPolicy,
  certificatePolicy,
];

function* referenceProblems({ apiVersion = "", kind = "", name = "" } = {}): Iterable<Problem> {
  if (!isQualifiedName(apiVersion)) yield problem("apiVersion", `"${apiVersion}" is not a version such as apps/v1`);
  if (!/^[a-z_]\w*$/i.test(kind)) yield problem("kind", `"${kind}" is not a kind such as Deployment`);
  if (!isDnsLabel(name)) yield problem("name", `"${name}" is not a valid name`);
}

function* splitProblems({ splits = [] }: IngressPath, namespace: string | undefined): Iterable<Problem> {
  const total = splits.reduce((sum, { percent = 0 }) => sum + percent, 0);
  if (total !== 100) yield problem("splits", `the percentages add up to ${total}, not 100`);
  for (const [index, split] of splits.entries()) {
    const { percent = 0, serviceNamespace } = split;
    yield* within(`splits[${index}]`, required(split, ["serviceName", "serviceNamespace", "servicePort"]));
    if (percent < 0 || percent > 100) yield problem(`splits[${index}].percent`, `${percent} is not between 0 and 100`);
    if (serviceNamespace && serviceNamespace !== namespace)
      yield problem(`splits[${index}].serviceNamespace`, "must be the Ingress's own namespace");
  }
}
