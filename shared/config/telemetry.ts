// config-logging and config-observability, as far as they reach Knative's sidecar.
import { parseDecimal } from "../util/text/numbers.ts";
import type { ConfigReader } from "./reader.ts";

export interface LoggingSettings {
  config: string;
  sidecarLevel: string;
}

export function readLogging(map: ConfigReader): LoggingSettings {
  const levels = ["", "debug", "info", "warn", "error", "dpanic", "panic", "fatal"];
  const levelOf = (key: string): string =>
    map.text(key)?.toLowerCase() === "warning" ? "warn" : map.choice(key, "", levels);
  for (const key of map.keys()) if (key.startsWith("loglevel.") && key !== "loglevel.queueproxy") levelOf(key);
  return { config: map.verbatim("zap-logger-config") ?? "", sidecarLevel: levelOf("loglevel.queueproxy") };
}

export interface ObservabilitySettings {
  /** What the sidecar reads, with its fields in the order that Knative writes them. */
  forSidecar: object;
  profiling: boolean;
  collectVarLog: boolean;
  logUrlTemplate: string | undefined;
}

/** The fields of the sidecar's request log, unless the operator gives a template. */
const REQUEST_LOG_FIELDS = {
  requestMethod: '"{{.Request.Method}}"',
  requestUrl: '"{{js .Request.RequestURI}}"',
  requestSize: '"{{.Request.ContentLength}}"',
  status: "{{.Response.Code}}",
  responseSize: '"{{.Response.Size}}"',
  userAgent: '"{{js .Request.UserAgent}}"',
  remoteIp: '"{{js .Request.RemoteAddr}}"',
  serverIp: '"{{.Revision.PodIP}}"',
  referer: '"{{js .Request.Referer}}"',
  latency: '"{{.Response.Latency}}s"',
  protocol: '"{{.Request.Proto}}"',
};

export function readObservability(map: ConfigReader): ObservabilitySettings {
  const nanoseconds = (key: string, fallbackMs: number): number | undefined =>
    Math.round(map.duration(key, fallbackMs) * 1e6) || undefined;
  const metrics = (prefix: string): object => ({
    ...readExporter(map, prefix, "prometheus"),
    exportInterval: nanoseconds(`${prefix}-export-interval`, 0),
  });
  const samplingRate = map.value("tracing-sampling-rate", 0, "a number from 0 to 1", (text) => {
    const rate = parseDecimal(text);
    return rate !== undefined && rate >= 0 && rate <= 1 ? rate : undefined;
  });
  const profiling = map.choice("runtime-profiling", "disabled", ["enabled", "disabled"]);
  const collectVarLog = map.flag("logging.enable-var-log-collection", false);
  const logUrlTemplate = map.verbatim("logging.revision-url-template") || undefined;
  const logRequests = map.flag("logging.enable-request-log", false);
  const template = map.verbatim("logging.request-log-template") ?? defaultRequestLog();
  map.check(
    !logRequests || template !== "",
    "logging.request-log-template",
    "cannot be empty while requests are logged",
  );
  return {
    profiling: profiling === "enabled",
    collectVarLog,
    logUrlTemplate,
    forSidecar: {
      tracing: { ...readExporter(map, "tracing", "stdout"), samplingRate: samplingRate || undefined },
      metrics: metrics("metrics"),
      runtime: { profiling, exportInterval: nanoseconds("runtime-export-interval", 15_000) },
      requestMetrics: metrics("request-metrics"),
      EnableVarLogCollection: collectVarLog || undefined,
      LoggingURLTemplate: logUrlTemplate,
      enableRequestLog: logRequests || undefined,
      requestLogTemplate: template || undefined,
      enableProbeRequestLog: map.flag("logging.enable-probe-request-log", false) || undefined,
    },
  };
}

function readExporter(
  map: ConfigReader,
  prefix: string,
  localProtocol: string,
): { protocol: string; endpoint: string | undefined } {
  const pushing = ["grpc", "http/protobuf"];
  const protocol = map.choice(`${prefix}-protocol`, "none", ["none", localProtocol, ...pushing]);
  const endpoint = map.verbatim(`${prefix}-endpoint`) || undefined;
  const fits = protocol === "prometheus" || pushing.includes(protocol) === (endpoint !== undefined);
  map.check(fits, `${prefix}-endpoint`, `${endpoint ? "has no use" : "is needed"} with the protocol ${protocol}`);
  return { protocol, endpoint };
}

function defaultRequestLog(): string {
  const fields = Object.entries(REQUEST_LOG_FIELDS).map(([name, value]) => `"${name}": ${value}`);
  return `{"httpRequest": {${fields.join(", ")}}, "traceId": "{{.TraceID}}"}`;
}
