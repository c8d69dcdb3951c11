import { describe } from "vitest";
import { QUEUED_FUNCTIONS } from "../../../functions/catalog.ts";
import { dropIn } from "../../../shared/config/profile.ts";
import { autoscaler, container, deployment, FRESH, pods, revision } from "../../support/objects.ts";
import { exactly, table } from "../../support/table.ts";

const [DEPLOYMENT, AUTOSCALER, STATUS] = [
  "Deployment app-00001-deployment",
  "PodAutoscaler app-00001",
  "status Revision app-00001",
];
const IMAGE = { "queue-sidecar-image": "queue:1" };
const rows = (rows) =>
  table(
    QUEUED_FUNCTIONS.revision,
    "Revision app-00001",
    Object.fromEntries(Object.entries(rows).map(([title, row]) => [title, { profile: dropIn, ...row }])),
    { "config-deployment": IMAGE },
  );

/** A new Revision, and some fields of its pod. */
const made = (patch, spec, settings = {}) => ({
  objects: [revision(1, { ...FRESH, ...patch })],
  settings,
  writes: [`create ${DEPLOYMENT}`, `create ${AUTOSCALER}`, STATUS],
  timer: 5,
  after: { [DEPLOYMENT]: { spec: { template: { spec } } } },
});
const running = (...containers) => ({ spec: { containers } });
const sidecar = (fields) => ({ containers: [{}, fields] });

// The order counts: a pod whose variables are merely reordered is restarted.
const VARIABLES = `SERVING_NAMESPACE SERVING_SERVICE SERVING_CONFIGURATION SERVING_REVISION QUEUE_SERVING_PORT
  QUEUE_SERVING_TLS_PORT CONTAINER_CONCURRENCY REVISION_TIMEOUT_SECONDS REVISION_RESPONSE_START_TIMEOUT_SECONDS
  REVISION_IDLE_TIMEOUT_SECONDS SERVING_POD SERVING_POD_IP SERVING_LOGGING_CONFIG SERVING_LOGGING_LEVEL USER_PORT
  SYSTEM_NAMESPACE SERVING_READINESS_PROBE HOST_IP ENABLE_HTTP2_AUTO_DETECTION ENABLE_HTTP_FULL_DUPLEX ROOT_CA
  QUEUE_PROXY_TLS_MIN_VERSION QUEUE_PROXY_TLS_MAX_VERSION QUEUE_PROXY_TLS_CIPHER_SUITES QUEUE_PROXY_TLS_CURVE_PREFERENCES
  ENABLE_MULTI_CONTAINER_PROBES OBSERVABILITY_CONFIG`.split(/\s+/);
const env = (values) => VARIABLES.map((name) => (name in values ? { name, value: values[name] } : { name }));
const QUEUE = "queue.sidecar.serving.knative.dev";

describe("the pod", () =>
  rows({
    "has the sidecar last, which probes the application and outlives it": made(
      {},
      {
        containers: [
          {
            name: "user-container",
            readinessProbe: undefined,
            lifecycle: { preStop: { httpGet: { path: "/wait-for-drain", port: 8022 } } },
          },
          {
            name: "queue-proxy",
            image: "queue:1",
            env: env({
              SERVING_NAMESPACE: "shop",
              SERVING_CONFIGURATION: "app",
              QUEUE_SERVING_PORT: "8012",
              REVISION_TIMEOUT_SECONDS: "300",
              USER_PORT: "8080",
              SERVING_READINESS_PROBE: '{"tcpSocket":{"port":8080,"host":"127.0.0.1"},"successThreshold":1}',
            }),
            ports: [9090, 9091, 8012, 8112].map((containerPort) => ({ containerPort })),
            readinessProbe: {
              httpGet: { port: 8012, httpHeaders: [{ name: "K-Network-Probe", value: "queue" }] },
              periodSeconds: 10,
            },
            resources: exactly({ requests: { cpu: "25m" } }),
          },
        ],
      },
    ),
    "serves h2c on another port": made(
      running(container({ ports: [{ name: "h2c", containerPort: 9000 }] })),
      sidecar({
        env: env({ QUEUE_SERVING_PORT: "8013", USER_PORT: "9000" }),
        readinessProbe: { httpGet: { port: 8013 } },
      }),
    ),
    "spells an HTTP probe as Go would": made(
      running(
        container({
          readinessProbe: { periodSeconds: 3, httpGet: { httpHeaders: [{ value: "<b>", name: "X" }], path: "/a?b&c" } },
        }),
      ),
      sidecar({
        readinessProbe: { periodSeconds: 3 },
        env: env({
          SERVING_READINESS_PROBE:
            '{"httpGet":{"path":"/a?b\\u0026c","port":8080,"host":"127.0.0.1","scheme":"HTTP","httpHeaders":[{"name":"X","value":"\\u003cb\\u003e"}]},"timeoutSeconds":1,"periodSeconds":3}',
        }),
      }),
    ),
    "leaves a command probe to the kubelet": made(
      running(container({ readinessProbe: { exec: { command: ["true"] } } })),
      {
        containers: [
          { readinessProbe: { exec: { command: ["true"] } } },
          {
            env: env({ SERVING_READINESS_PROBE: '{"tcpSocket":{"port":8080,"host":"127.0.0.1"}}' }),
            readinessProbe: { exec: undefined },
          },
        ],
      },
    ),
    "aims a liveness probe at the serving port": made(
      running(container({ livenessProbe: { httpGet: { port: 9999 } } })),
      {
        containers: [{ livenessProbe: { httpGet: { port: 8080 } } }, {}],
      },
    ),
    "has every container probed when that is enabled": made(
      running(container({ ports: [{ containerPort: 8080 }] }), {
        name: "helper",
        image: "h",
        readinessProbe: { grpc: { port: 70, service: "" } },
      }),
      {
        containers: [
          {},
          { readinessProbe: undefined },
          {
            env: env({
              ENABLE_MULTI_CONTAINER_PROBES: "true",
              SERVING_READINESS_PROBE:
                '[{"tcpSocket":{"port":8080,"host":"127.0.0.1"},"successThreshold":1},{"grpc":{"port":70,"service":""}}]',
            }),
          },
        ],
      },
      { "config-features": { "multi-container-probing": "enabled" } },
    ),
    "sizes the sidecar by annotation, then by a bounded share, then by the settings": made(
      {
        annotations: { [`${QUEUE}/resourcePercentage`]: "10", [`${QUEUE}/cpu-resource-limit`]: "0.3" },
        ...running(container({ resources: { requests: { cpu: "4", memory: "1000Mi" }, limits: { cpu: "8" } } })),
      },
      sidecar({
        resources: exactly({ requests: { cpu: "100m", memory: "100Mi" }, limits: { cpu: "300m", memory: "1Gi" } }),
      }),
      { "config-deployment": { ...IMAGE, queueSidecarMemoryLimit: "1024Mi" } },
    ),
    "passes on the logging and observability settings": made(
      {},
      {
        volumes: [{ name: "knative-var-log" }],
        containers: [
          {
            volumeMounts: [
              {
                mountPath: "/var/log",
                subPathExpr: "$(K_INTERNAL_POD_NAMESPACE)_$(K_INTERNAL_POD_NAME)_user-container",
              },
            ],
          },
          {
            env: env({
              SERVING_LOGGING_CONFIG: "{}\n",
              SERVING_LOGGING_LEVEL: "debug",
              OBSERVABILITY_CONFIG:
                '{"tracing":{"protocol":"grpc","endpoint":"otel:4317","samplingRate":0.5},"metrics":{"protocol":"none"},"runtime":{"profiling":"disabled","exportInterval":15000000000},"requestMetrics":{"protocol":"prometheus"},"EnableVarLogCollection":true}',
            }),
          },
        ],
      },
      {
        "config-logging": { "zap-logger-config": "{}\n", "loglevel.queueproxy": "DEBUG" },
        "config-observability": {
          ...{ "tracing-protocol": "grpc", "tracing-endpoint": "otel:4317", "tracing-sampling-rate": "0.5" },
          ...{
            "request-metrics-protocol": "prometheus",
            "logging.enable-var-log-collection": "true",
            "logging.request-log-template": "",
          },
        },
      },
    ),
    "mounts tokens and pod information in the sidecar, and takes a runtime class by label": made(
      { labels: { sandbox: "yes" } },
      {
        runtimeClassName: "gvisor",
        volumes: [
          { name: "pod-info" },
          {
            projected: {
              sources: [{ serviceAccountToken: { audience: "a" } }, { serviceAccountToken: { audience: "b" } }],
            },
          },
        ],
        ...sidecar({ volumeMounts: [{ mountPath: "/etc/podinfo" }, { mountPath: "/var/run/secrets/tokens" }] }),
      },
      {
        "config-features": { "queueproxy.mount-podinfo": "enabled" },
        "config-deployment": {
          ...IMAGE,
          "queue-sidecar-token-audiences": "b,a",
          "runtime-class-name": 'kata:\ngvisor:\n  selector: {sandbox: "yes"}',
        },
      },
    ),
  }));

describe("a Deployment that Knative made", () =>
  rows({
    "is withLastApplied once, and its pod template is left as it is": {
      objects: [revision(), deployment(), autoscaler()],
      writes: [`update ${DEPLOYMENT}`],
      after: { [DEPLOYMENT]: { spec: exactly(deployment().spec) } },
    },
    "is rebuilt once something else was last applied to it": {
      objects: [revision(), deployment({ annotations: { "knap.dev/applied": '{"wanted":"earlier"}' } }), autoscaler()],
      writes: [`update ${DEPLOYMENT}`],
      after: { [DEPLOYMENT]: { spec: { template: { spec: sidecar({ name: "queue-proxy" }) } } } },
    },
  }));

describe("an existing Revision", () =>
  rows({
    "keeps its autoscaler's class when the default changes": {
      objects: [revision(), deployment(), autoscaler()],
      settings: { "config-autoscaler": { "pod-autoscaler-class": "hpa.autoscaling.knative.dev" } },
      writes: [`update ${DEPLOYMENT}`],
    },
    "that has worked is Ready again at zero, after a quota kept its pod away": {
      objects: [
        revision(1, { conditions: { Ready: "False FailedCreate", ResourcesAvailable: "False FailedCreate" } }),
        deployment(pods(0, 0)),
        autoscaler(),
      ],
      writes: [`update ${DEPLOYMENT}`, STATUS],
      events: ["Normal RevisionReady"],
      conditions: { Ready: "True" },
    },
  }));
