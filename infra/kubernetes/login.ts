import { readFile } from "node:fs/promises";
import type { RequestOptions } from "node:https";
import type { Cluster, KubeConfig, User } from "@kubernetes/client-node";

export interface LoginOptions {
  cluster: Cluster;
  user?: User;
  /** Where commands act unless told otherwise. */
  namespace?: string;
  /** For a token that changes. */
  token?: () => Promise<string>;
  /** Read again from time to time. As in kubectl, it comes before the user's own token. */
  tokenFile?: string;
  /** Sent with every call, to act as someone else. */
  headers?: Record<string, string | string[]>;
}

/**
 * One cluster, and how to sign in to it. Tokens and certificates are handled here, and all else by the client library,
 * which takes longer to load than the rest of knap together.
 */
export class Login {
  readonly cluster: Cluster;
  readonly user: User | undefined;
  readonly namespace: string | undefined;
  readonly #token: LoginOptions["token"];
  readonly #headers: LoginOptions["headers"];
  /** Kept, since it holds what a credential plugin answered. */
  #library: KubeConfig | undefined;

  constructor({ cluster, user, namespace, token, tokenFile, headers }: LoginOptions) {
    this.cluster = cluster;
    this.user = user;
    this.namespace = namespace;
    this.#token = tokenFile ? () => readFile(tokenFile, "utf8") : token;
    this.#headers = headers;
  }

  /** With an agent only if calls go through a proxy. */
  async requestOptions(): Promise<RequestOptions> {
    const { cluster, user = { name: "" } } = this;
    if (cluster.server.startsWith("http:") && !cluster.skipTLSVerify)
      throw new Error("a server without TLS needs insecure-skip-tls-verify");
    const needsLibrary = cluster.proxyUrl || user.exec || user.authProvider || user.username;
    const options = await (needsLibrary ? this.#fromLibrary(user) : tlsOptions(cluster, user));
    const token = (await this.#token?.()) ?? user.token;
    const bearer = token && { Authorization: `Bearer ${token.trim()}` };
    return { ...options, headers: { ...options.headers, ...bearer, ...this.#headers } };
  }

  async #fromLibrary(user: User): Promise<RequestOptions> {
    if (!this.#library) {
      this.#library = new (await import("@kubernetes/client-node")).KubeConfig();
      this.#library.loadFromClusterAndUser(this.cluster, user);
    }
    const options: RequestOptions = {};
    await this.#library.applyToHTTPSOptions(options).catch((error: NodeJS.ErrnoException) => {
      const hint: unknown = error.code === "ENOENT" && error.syscall?.startsWith("spawn") && user.exec?.installHint;
      throw hint ? new Error(`${error.message}. ${String(hint).trim().replace(/\s+/g, " ")}`) : error;
    });
    return this.cluster.proxyUrl ? options : { ...options, agent: undefined };
  }
}

async function tlsOptions(cluster: Cluster, user: User): Promise<RequestOptions> {
  return {
    ca: await contents(cluster.caFile, cluster.caData),
    cert: await contents(user.certFile, user.certData),
    key: await contents(user.keyFile, user.keyData),
    ...(cluster.skipTLSVerify && { rejectUnauthorized: false }),
    ...(cluster.tlsServerName && { servername: cluster.tlsServerName }),
  };
}

async function contents(file: string | undefined, base64: string | undefined): Promise<Buffer | undefined> {
  if (file) return readFile(file);
  return base64 ? Buffer.from(base64, "base64") : undefined;
}
