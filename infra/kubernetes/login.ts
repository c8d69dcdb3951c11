import { readFile } from "node:fs/promises";
import type { RequestOptions } from "node:https";
import type { KubeConfig } from "@kubernetes/client-node";
import { definedEntries } from "../../shared/util/json.ts";
import { authorityOf, type ClusterEntry, type UserEntry } from "./kubeconfig-entries.ts";

export interface LoginOptions {
  cluster: ClusterEntry;
  user?: UserEntry;
  /** Where commands act unless told otherwise. */
  namespace?: string;
  /** For a token that changes. */
  token?: () => Promise<string>;
}

/** One cluster, and how to sign in to it. */
export class Login {
  readonly cluster: ClusterEntry;
  readonly user: UserEntry;
  readonly namespace: string | undefined;
  readonly #token: LoginOptions["token"];
  /** Kept, since it holds what a credential plugin answered. */
  #config: KubeConfig | undefined;

  constructor({ cluster, user = {}, namespace, token }: LoginOptions) {
    this.cluster = cluster;
    this.user = user;
    this.namespace = namespace;
    // As in kubectl, the file comes before the user's own token.
    const { tokenFile } = user;
    this.#token = tokenFile ? () => readFile(tokenFile, "utf8") : token;
  }

  /** With an agent only if calls go through a proxy. */
  async requestOptions(): Promise<RequestOptions> {
    const { cluster, user } = this;
    if (cluster.server.startsWith("http:") && !cluster["insecure-skip-tls-verify"])
      throw new Error("a server without TLS needs insecure-skip-tls-verify");
    const options = isBareToken(this) ? trustIn(cluster) : await this.#signIn();
    const token = (await this.#token?.()) ?? user.token;
    const bearer = token && { Authorization: `Bearer ${token.trim()}` };
    return { ...options, headers: { ...options.headers, ...bearer, ...impersonation(user) } };
  }

  async #signIn(): Promise<RequestOptions> {
    const { cluster, user } = this;
    if (!this.#config) {
      this.#config = new (await import("@kubernetes/client-node")).KubeConfig();
      this.#config.loadFromString(kubeconfigText(cluster, user));
    }
    const options: RequestOptions = {};
    await this.#config.applyToHTTPSOptions(options).catch((error: NodeJS.ErrnoException) => {
      const hint = error.code === "ENOENT" && error.syscall?.startsWith("spawn") && user.exec?.installHint;
      throw hint ? new Error(`${error.message}. ${hint.trim().replace(/\s+/g, " ")}`) : error;
    });
    return cluster["proxy-url"] ? options : { ...options, agent: undefined };
  }
}

/** A kubeconfig with one context. */
export function kubeconfigText(cluster: ClusterEntry, user: UserEntry): string {
  const config = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: "knap", cluster }],
    users: [{ name: "knap", user }],
    contexts: [{ name: "knap", context: { cluster: "knap", user: "knap" } }],
    "current-context": "knap",
  };
  return JSON.stringify(config, null, 2);
}

/** A pod's or a cloud function's. They do without the client library, which takes longer to load than all of knap. */
function isBareToken({ cluster, user }: Login): boolean {
  return !cluster["proxy-url"] && Object.entries(user).every(([key, value]) => !value || /^token(File)?$/.test(key));
}

function trustIn(cluster: ClusterEntry): RequestOptions {
  const authority = authorityOf(cluster);
  return {
    ca: authority ? Buffer.from(authority, "base64") : undefined,
    ...(cluster["insecure-skip-tls-verify"] && { rejectUnauthorized: false }),
    ...(cluster["tls-server-name"] && { servername: cluster["tls-server-name"] }),
  };
}

/** The client library knows only `as`. */
function impersonation(user: UserEntry): RequestOptions["headers"] {
  // A header's name cannot hold every character of a key, so the API server takes it percent-encoded.
  const extra = Object.entries(user["as-user-extra"] ?? {}).map(([key, values]) => [
    `Impersonate-Extra-${encodeURIComponent(key)}`,
    values,
  ]);
  return {
    ...definedEntries({ "Impersonate-User": user.as || undefined, "Impersonate-Uid": user["as-uid"] || undefined }),
    ...(user["as-groups"]?.length && { "Impersonate-Group": user["as-groups"] }),
    ...Object.fromEntries(extra),
  };
}
