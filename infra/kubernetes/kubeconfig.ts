import { existsSync, readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import {
  type Cluster,
  type Context,
  newClusters,
  newContexts,
  newUsers,
  type User,
} from "@kubernetes/client-node/dist/config_types.js";
import { parse } from "yaml";
import { messageOf, UserError } from "../../shared/errors.ts";
import { isRecord } from "../../shared/json.ts";
import { Login } from "./login.ts";

const POD_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";

interface Entries {
  clusters: Cluster[];
  users: User[];
  contexts: Context[];
  currentContext: string;
}

export interface KubeconfigOptions {
  kubeconfig?: string;
  context?: string;
}

/** Finds the cluster as kubectl does: the given file, `$KUBECONFIG`, `~/.kube/config`, or a pod's own account. */
export function loadKubeconfig({ kubeconfig, context }: KubeconfigOptions = {}): Login {
  const listed = kubeconfig ? [kubeconfig] : (process.env.KUBECONFIG ?? "").split(delimiter).filter(Boolean);
  const candidates = listed.length > 0 ? listed : [join(homedir(), ".kube", "config")];
  const files = candidates.filter((file) => existsSync(file));
  if (files.length > 0) return loginFor(files.map(readEntries), context);
  if (listed.length === 0 && process.env.KUBERNETES_SERVICE_HOST) return podLogin(process.env.KUBERNETES_SERVICE_HOST);
  throw new UserError(`There is no kubeconfig at ${candidates.join(" or ")}. Set KUBECONFIG, or pass --kubeconfig.`);
}

export function parseKubeconfig(text: string): Login {
  return loginFor([entriesIn(text)], undefined);
}

/** A kubeconfig with one cluster and one bearer token. */
export function kubeconfigText(
  { server, caData, tlsServerName, skipTLSVerify }: Omit<Cluster, "name">,
  token: string,
): string {
  const cluster = {
    server,
    "certificate-authority-data": caData,
    "tls-server-name": tlsServerName,
    "insecure-skip-tls-verify": skipTLSVerify || undefined,
  };
  const config = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: "knap", cluster }],
    users: [{ name: "knap", user: { token } }],
    contexts: [{ name: "knap", context: { cluster: "knap", user: "knap" } }],
    "current-context": "knap",
  };
  return JSON.stringify(config, null, 2);
}

/** GKE's DNS endpoint has a publicly signed certificate, so the cluster's own CA must not be given. */
export function gkeKubeconfig(endpoint: string, token: () => Promise<string>): Login {
  return new Login({ cluster: { name: "gke", server: `https://${endpoint}`, skipTLSVerify: false }, token });
}

/** The kubelet replaces the token from time to time. */
function podLogin(host: string): Login {
  const server = `https://${host.includes(":") ? `[${host}]` : host}:${process.env.KUBERNETES_SERVICE_PORT || 443}`;
  return new Login({
    cluster: { name: "this", server, caFile: `${POD_ACCOUNT}/ca.crt`, skipTLSVerify: false },
    token: () => readFile(`${POD_ACCOUNT}/token`, "utf8"),
  });
}

/** Where two files use one name, the first wins. */
function loginFor(files: Entries[], chosen: string | undefined): Login {
  const name = chosen || files.find(({ currentContext }) => currentContext)?.currentContext;
  const contexts = files.flatMap(({ contexts }) => contexts);
  const context = contexts.find((entry) => entry.name === name);
  const cluster = files.flatMap(({ clusters }) => clusters).find((entry) => entry.name === context?.cluster);
  if (!cluster) {
    const wanted = name ? `no cluster for the context "${name}"` : "no current context";
    const known = contexts.map((entry) => entry.name).join(", ") || "(it has none)";
    throw new UserError(`The kubeconfig has ${wanted}. Pass --context with one of: ${known}.`);
  }
  const user = files.flatMap(({ users }) => users).find((entry) => entry.name === context?.user);
  return new Login({ cluster, user, namespace: context?.namespace });
}

function readEntries(file: string): Entries {
  const beside = (path: string | undefined): string | undefined => path && resolve(dirname(file), path);
  try {
    const entries = entriesIn(readText(file));
    return {
      ...entries,
      clusters: entries.clusters.map((cluster) => ({ ...cluster, caFile: beside(cluster.caFile) })),
      users: entries.users.map((user) => ({ ...user, certFile: beside(user.certFile), keyFile: beside(user.keyFile) })),
    };
  } catch (error) {
    throw new UserError(`${file} is not a usable kubeconfig: ${messageOf(error)}. Repair it, or pass --kubeconfig.`);
  }
}

function entriesIn(text: string): Entries {
  let document: unknown;
  try {
    // kubectl takes an empty file, which tools make before they add to it.
    document = parse(text, { merge: true, uniqueKeys: false, logLevel: "error" }) ?? {};
  } catch {
    // The parser's own message would quote the text, and with it the token.
    throw new Error("it is not valid YAML");
  }
  if (!isRecord(document)) throw new Error("it is not a YAML map");
  return {
    clusters: newClusters(document.clusters),
    users: newUsers(document.users),
    contexts: newContexts(document.contexts),
    currentContext: String(document["current-context"] ?? ""),
  };
}

/** Without its byte order mark. Windows PowerShell's `>` writes UTF-16. */
function readText(file: string): string {
  const bytes = readFileSync(file);
  return new TextDecoder(bytes[0] === 0xff && bytes[1] === 0xfe ? "utf-16le" : "utf-8").decode(bytes);
}
