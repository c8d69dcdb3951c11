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
  /** Kept, since it holds what a credential plugin answered. */
  #library: KubeConfig | undefined;

  constructor({ cluster, user, namespace, token }: LoginOptions) {
    this.cluster = cluster;
    this.user = user;
    this.namespace = namespace;
    this.#token = token;
  }

  /** With an agent only if calls go through a proxy. */
  async requestOptions(): Promise<RequestOptions> {
    const { cluster, user = { name: "" } } = this;
    if (cluster.server.startsWith("http:") && !cluster.skipTLSVerify)
      throw new Error("a server without TLS needs insecure-skip-tls-verify");
    if (cluster.proxyUrl || user.exec || user.authProvider || user.username) return this.#fromLibrary(user);
    const token = (await this.#token?.()) ?? user.token;
    return {
      ca: await contents(cluster.caFile, cluster.caData),
      cert: await contents(user.certFile, user.certData),
      key: await contents(user.keyFile, user.keyData),
      ...(cluster.skipTLSVerify && { rejectUnauthorized: false }),
      ...(cluster.tlsServerName && { servername: cluster.tlsServerName }),
      headers: {
        ...(token && { Authorization: `Bearer ${token.trim()}` }),
        ...(user.impersonateUser && { "Impersonate-User": user.impersonateUser }),
      },
    };
  }

  async #fromLibrary(user: User): Promise<RequestOptions> {
    if (!this.#library) {
      this.#library = new (await import("@kubernetes/client-node")).KubeConfig();
      this.#library.loadFromClusterAndUser(this.cluster, user);
    }
    const options: RequestOptions = {};
    await this.#library.applyToHTTPSOptions(options);
    return this.cluster.proxyUrl ? options : { ...options, agent: undefined };
  }
}

async function contents(file: string | undefined, base64: string | undefined): Promise<Buffer | undefined> {
  if (file) return readFile(file);
  return base64 ? Buffer.from(base64, "base64") : undefined;
}
