import { spawn } from "node:child_process";
import { createHash, randomUUID, sign, X509Certificate } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import http from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { findExecutable, pathDirectories } from "../../infra/cli/commands/sandbox/executables.ts";
import type { Search } from "../../infra/cli/commands/sandbox/programs.ts";
import { selfSignedCertificate } from "../../infra/platform/tls.ts";
import { WatchedProcess } from "./node-process.ts";

/** The one account of a registry that has authentication. */
export const account = { username: "alice", password: "open-sesame" };
export const identityToken = "alice-refresh-token";
// The password above. The registry reads only bcrypt, which Node lacks.
const HTPASSWD = "alice:$2y$04$knapknapknapknapknapkeqeEGpmKvpaEeGDy/VjCZCb0c3YZeLOu\n";
const BASIC = `Basic ${btoa(`${account.username}:${account.password}`)}`;

export const mediaTypes = {
  docker: {
    list: "application/vnd.docker.distribution.manifest.list.v2+json",
    manifest: "application/vnd.docker.distribution.manifest.v2+json",
    config: "application/vnd.docker.container.image.v1+json",
  },
  oci: {
    list: "application/vnd.oci.image.index.v1+json",
    manifest: "application/vnd.oci.image.manifest.v1+json",
    config: "application/vnd.oci.image.config.v1+json",
  },
};

/** For `describeIfFound`. */
export function findRegistry(): Search<string> {
  const program = findExecutable("docker-registry", pathDirectories());
  if (program) return { found: true, programs: program };
  return { found: false, why: "docker-registry is missing.", howToGet: "Run `apt-get install docker-registry`." };
}

/**
 * A real registry on loopback, over plain HTTP. `auth` is "none", "basic" or "token"; with "token", anybody may pull
 * from the repositories under `public/`.
 */
export async function startRegistry(program: string, auth = "none") {
  const directory = mkdtempSync(join(tmpdir(), "knap-registry-"));
  const write = (name, content) => {
    writeFileSync(join(directory, name), content);
    return join(directory, name);
  };
  const tokens = auth === "token" ? await startTokenService() : undefined;
  const config = {
    version: "0.1",
    storage: { filesystem: { rootdirectory: join(directory, "data") } },
    http: { addr: "127.0.0.1:0" },
    ...(auth === "basic" && { auth: { htpasswd: { realm: "test", path: write("htpasswd", HTPASSWD) } } }),
    ...(tokens && {
      auth: {
        token: { realm: tokens.realm, service: "test", issuer: "test", rootcertbundle: write("ca.pem", tokens.cert) },
      },
    }),
  };
  // It logs its port to standard error, and `printed` reads standard output.
  const args = ["-c", 'exec "$0" serve "$1" 2>&1', program, write("config.yml", JSON.stringify(config))];
  const running = new WatchedProcess(spawn("/bin/sh", args, { env: {} }));
  const stop = async () => {
    await running.stop();
    tokens?.stop();
    rmSync(directory, { recursive: true, force: true });
  };
  const [, host] = await running.printed(/listening on (127\.0\.0\.1:\d+)"/).catch(async (error) => {
    await stop();
    throw error;
  });
  const pusher = (repository) =>
    new Pusher(
      `http://${host}/v2/${repository}`,
      tokens ? `Bearer ${tokens.issue(repository, ["pull", "push"])}` : BASIC,
    );
  return {
    /** With its port, as in an image's name. */
    host,
    /** Pushes an image without layers, different each time, and gives its digest. */
    push: async (repository, tag, types = mediaTypes.docker) => (await pusher(repository).image(types, tag)).digest,
    /** Pushes a list of two platforms' images, and gives the list's digest. */
    pushList: async (repository, tag, types = mediaTypes.docker) => (await pusher(repository).list(types, tag)).digest,
    /** A token to pull with, if `auth` is "token". */
    tokenFor: (repository) => tokens.issue(repository, ["pull"]),
    stop,
  };
}

class Pusher {
  constructor(base, authorization) {
    this.base = base;
    this.authorization = authorization;
  }

  async image(types, tag, architecture = "amd64") {
    const rootfs = { type: "layers", diff_ids: [] };
    const content = JSON.stringify({ architecture, os: "linux", author: randomUUID(), rootfs });
    const config = descriptor(types.config, content);
    const upload = new URL((await this.#send("POST", `${this.base}/blobs/uploads/`)).headers.get("location"));
    upload.searchParams.set("digest", config.digest);
    await this.#send("PUT", upload, content);
    return this.#manifest(types.manifest, { config, layers: [] }, tag);
  }

  async list(types, tag) {
    const manifests = [];
    for (const architecture of ["amd64", "arm64"]) {
      manifests.push({
        ...(await this.image(types, undefined, architecture)),
        platform: { architecture, os: "linux" },
      });
    }
    return this.#manifest(types.list, { manifests }, tag);
  }

  async #manifest(mediaType, fields, tag) {
    const content = JSON.stringify({ schemaVersion: 2, mediaType, ...fields });
    const described = descriptor(mediaType, content);
    await this.#send("PUT", `${this.base}/manifests/${tag ?? described.digest}`, content, mediaType);
    return described;
  }

  async #send(method, url, body = undefined, type = "application/octet-stream") {
    const headers = { authorization: this.authorization, "content-type": type };
    const response = await fetch(url, { method, body, headers });
    const said = await response.text();
    if (!response.ok) throw new Error(`${method} ${url} gave ${response.status}: ${said}`);
    return response;
  }
}

function descriptor(mediaType, content) {
  return { mediaType, size: content.length, digest: `sha256:${createHash("sha256").update(content).digest("hex")}` };
}

async function startTokenService() {
  const { cert, key } = await selfSignedCertificate(["127.0.0.1"]);
  const encode = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");
  const issue = (name, actions) => {
    const now = Math.floor(Date.now() / 1000);
    const header = { typ: "JWT", alg: "ES256", x5c: [new X509Certificate(cert).raw.toString("base64")] };
    const access = [{ type: "repository", name, actions }];
    const signed = `${encode(header)}.${encode({ iss: "test", aud: "test", nbf: now - 60, exp: now + 3600, access })}`;
    return `${signed}.${sign("sha256", Buffer.from(signed), { key, dsaEncoding: "ieee-p1363" }).toString("base64url")}`;
  };
  const server = http.createServer(async (request, response) => {
    const oauth = request.method === "POST";
    const asked = new URLSearchParams(oauth ? await text(request) : request.url.split("?")[1]);
    const offered = oauth ? asked.get("refresh_token") : request.headers.authorization;
    const known = offered === (oauth ? identityToken : BASIC);
    if (asked.get("service") !== "test" || (offered && !known)) return response.writeHead(oauth ? 400 : 401).end();
    const [, name] = asked.get("scope").split(":");
    const token = issue(name, known || name.startsWith("public/") ? ["pull"] : []);
    response.end(JSON.stringify(oauth ? { access_token: token } : { token }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const realm = `http://127.0.0.1:${server.address().port}/token`;
  return { cert, issue, realm, stop: () => server.close().closeAllConnections() };
}
