// What `kubectl get` prints for a kind.
export interface Column {
  name: string;
  type: "string" | "integer";
  jsonPath: string;
}

export function column(name: string, jsonPath: string, type: Column["type"] = "string"): Column {
  return { name, type, jsonPath };
}

export function labelColumn(name: string, key: string): Column {
  return column(name, `.metadata.labels['${key.replaceAll(".", "\\.")}']`);
}

export const URL_COLUMN = column("URL", ".status.url");
export const LATEST = [
  column("LatestCreated", ".status.latestCreatedRevisionName"),
  column("LatestReady", ".status.latestReadyRevisionName"),
];
export const READINESS = [
  column("Ready", ".status.conditions[?(@.type=='Ready')].status"),
  column("Reason", ".status.conditions[?(@.type=='Ready')].reason"),
];
