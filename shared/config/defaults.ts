import { isDnsLabel } from "../api/names.ts";
import { problem } from "../api/problems.ts";
import { definedEntries, type StringMap } from "../util/json.ts";
import type { Template } from "../util/text/template.ts";
import type { ConfigReader } from "./reader.ts";

export interface DefaultsSettings {
  timeoutSeconds: number;
  maxTimeoutSeconds: number;
  responseStartTimeoutSeconds: number;
  idleTimeoutSeconds: number;
  containerConcurrency: number;
  maxContainerConcurrency: number;
  allowZeroConcurrency: boolean;
  enableServiceLinks: boolean | undefined;
  containerName: Template;
  initContainerName: Template;
  requests: StringMap;
  limits: StringMap;
}

export function readDefaults(map: ConfigReader): DefaultsSettings {
  const amounts = (side: string): StringMap => {
    const resources = ["cpu", "memory", "ephemeral-storage"];
    return definedEntries(
      Object.fromEntries(resources.map((name) => [name, map.quantity(`revision-${name}-${side}`)])),
    );
  };
  const nameTemplate = (key: string, fallback: string): Template => {
    const template = map.template(key, fallback, ["Name", "Namespace", "Labels", "Annotations"]);
    if (!isDnsLabel(`a${template({ Name: "name", Namespace: "namespace" })}z`)) {
      map.warnings.push(problem(`data.${key}`, "does not give a container name, so pods that use it will be refused"));
    }
    return template;
  };
  const timeoutSeconds = map.count("revision-timeout-seconds", 300);
  const settings = {
    timeoutSeconds,
    maxTimeoutSeconds: map.count("max-revision-timeout-seconds", 600),
    responseStartTimeoutSeconds: map.count("revision-response-start-timeout-seconds", timeoutSeconds),
    idleTimeoutSeconds: map.count("revision-idle-timeout-seconds", 0),
    containerConcurrency: map.count("container-concurrency", 0),
    maxContainerConcurrency: map.count("container-concurrency-max-limit", 1000),
    allowZeroConcurrency: map.flag("allow-container-concurrency-zero", true),
    requests: amounts("request"),
    limits: amounts("limit"),
  };
  map.check(
    timeoutSeconds <= settings.maxTimeoutSeconds,
    ["revision-timeout-seconds", "max-revision-timeout-seconds"],
    "the default is above the maximum",
  );
  map.check(
    settings.containerConcurrency <= settings.maxContainerConcurrency,
    ["container-concurrency", "container-concurrency-max-limit"],
    "the default is above the maximum",
  );
  map.check(settings.maxContainerConcurrency >= 1, "container-concurrency-max-limit", "must be 1 or more");
  for (const [key, seconds] of [
    ["revision-response-start-timeout-seconds", settings.responseStartTimeoutSeconds],
    ["revision-idle-timeout-seconds", settings.idleTimeoutSeconds],
  ] as const) {
    map.check(seconds <= timeoutSeconds, [key, "revision-timeout-seconds"], "is longer than a whole request may take");
  }
  map.refuseBlanks();
  return {
    ...settings,
    enableServiceLinks: readServiceLinks(map),
    containerName: nameTemplate("container-name-template", "user-container"),
    initContainerName: nameTemplate("init-container-name-template", "init-container"),
  };
}

/** Any word but true and false leaves the choice to Kubernetes. */
function readServiceLinks(map: ConfigReader): boolean | undefined {
  const key = "enable-service-links";
  const word = map.text(key)?.toLowerCase() ?? (map.keys().includes(key) ? "default" : "false");
  if (word === "true" || word === "false") return word === "true";
  if (word !== "default")
    map.warnings.push(problem(`data.${key}`, `"${word}" is not true or false, and counts as "default"`));
  return undefined;
}
