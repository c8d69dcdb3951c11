// A kubeconfig's clusters and users. Each field is honoured or refused by name: one that was dropped could leave knap
// with other permissions than kubectl has.
import { readFileSync } from "node:fs";
import { isAbsolute, resolve, sep } from "node:path";
import type { Cluster } from "@kubernetes/client-node";
import { z } from "zod";
import { describeProblems, schemaProblems } from "../../shared/api/problems.ts";
import { definedEntries } from "../../shared/util/json.ts";
import type { LoginOptions } from "./login.ts";

const text = z.string().optional();
const extensions = z.array(z.object({ name: z.string(), extension: z.unknown().optional() })).optional();
const only = <Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> =>
  z.strictObject(shape, {
    error: (issue) => (issue.code === "unrecognized_keys" ? `knap does not know ${issue.keys.join(", ")}` : undefined),
  });

const clusterEntry = only({
  server: z.string().min(1),
  "certificate-authority": text,
  "certificate-authority-data": text,
  "insecure-skip-tls-verify": z.boolean().optional(),
  "tls-server-name": text,
  "proxy-url": text,
  // knap never asks for compression.
  "disable-compression": z.boolean().optional(),
  extensions,
});

const plugin = only({
  apiVersion: text,
  command: z.string().min(1),
  args: z.array(z.coerce.string()).optional(),
  env: z.array(z.object({ name: z.string(), value: z.coerce.string().default("") })).optional(),
  installHint: text,
  provideClusterInfo: z.boolean().optional(),
  interactiveMode: z.enum(["Never", "IfAvailable"], "knap gives a plugin no terminal, so use IfAvailable").optional(),
});

const userEntry = only({
  "client-certificate": text,
  "client-certificate-data": text,
  "client-key": text,
  "client-key-data": text,
  token: text,
  tokenFile: text,
  // The client library's own spelling.
  "token-file": text,
  username: text,
  password: text,
  as: text,
  "as-uid": text,
  "as-groups": z.array(z.string()).optional(),
  "as-user-extra": z.record(z.string(), z.array(z.string())).optional(),
  "auth-provider": only({
    name: z.enum(["azure", "exec", "gcp", "oidc"]),
    config: z.record(z.string(), z.unknown()).default({}),
  }).optional(),
  exec: plugin.optional(),
  extensions,
}).refine(
  (user) =>
    user.as || !(user["as-uid"] || user["as-groups"]?.length || Object.keys(user["as-user-extra"] ?? {}).length),
  { path: ["as"], error: "is required beside as-uid, as-groups and as-user-extra" },
);

/** The body of a named entry, and the folder from which its relative paths start. */
export interface Entry {
  name: string;
  body: unknown;
  folder: string;
}

export function readCluster(entry: Entry): Cluster {
  const { cluster } = parsed(z.object({ cluster: clusterEntry }), { cluster: entry.body });
  return {
    name: entry.name,
    server: cluster.server.replace(/\/$/, ""),
    caData: cluster["certificate-authority-data"],
    caFile: beside(entry, cluster["certificate-authority"]),
    skipTLSVerify: cluster["insecure-skip-tls-verify"] ?? false,
    tlsServerName: cluster["tls-server-name"],
    proxyUrl: cluster["proxy-url"],
  };
}

export function readUser(entry: Entry, cluster: Entry): Pick<LoginOptions, "user" | "tokenFile" | "headers"> {
  const { user } = parsed(z.object({ user: userEntry }), { user: entry.body ?? {} });
  // A header's name cannot hold every character of a key, so the API server takes it percent-encoded.
  const extra = Object.entries(user["as-user-extra"] ?? {}).map(([key, values]) => [
    `Impersonate-Extra-${encodeURIComponent(key)}`,
    values,
  ]);
  return {
    user: {
      name: entry.name,
      certData: user["client-certificate-data"],
      certFile: beside(entry, user["client-certificate"]),
      keyData: user["client-key-data"],
      keyFile: beside(entry, user["client-key"]),
      token: user.token,
      username: user.username,
      password: user.password,
      authProvider: user["auth-provider"],
      exec: user.exec && pluginCall(user.exec, entry, cluster),
    },
    tokenFile: beside(entry, user.tokenFile || user["token-file"]),
    headers: {
      ...definedEntries({ "Impersonate-User": user.as || undefined, "Impersonate-Uid": user["as-uid"] || undefined }),
      ...(user["as-groups"]?.length && { "Impersonate-Group": user["as-groups"] }),
      ...Object.fromEntries(extra),
    },
  };
}

/** Adds what kubectl does for a credential plugin and the client library does not. */
function pluginCall(exec: z.infer<typeof plugin>, user: Entry, cluster: Entry): object {
  const { apiVersion, command, env = [], provideClusterInfo } = exec;
  const spec = { interactive: false, cluster: provideClusterInfo ? clusterInfo(cluster) : undefined };
  const info = { name: "KUBERNETES_EXEC_INFO", value: JSON.stringify({ apiVersion, kind: "ExecCredential", spec }) };
  const isRelative = !isAbsolute(command) && (command.includes("/") || command.includes(sep));
  return { ...exec, command: isRelative ? beside(user, command) : command, env: apiVersion ? [...env, info] : env };
}

function clusterInfo(entry: Entry): object {
  const { "certificate-authority": file, extensions, ...info } = clusterEntry.parse(entry.body);
  return {
    ...info,
    ...(file && { "certificate-authority-data": readFileSync(resolve(entry.folder, file), "base64") }),
    config: extensions?.find(({ name }) => name === "client.authentication.k8s.io/exec")?.extension,
  };
}

function beside({ folder }: Entry, path: string | undefined): string | undefined {
  return path ? resolve(folder, path) : undefined;
}

function parsed<T>(schema: z.ZodType<T>, value: unknown): T {
  const { data, error } = schema.safeParse(value);
  if (error) throw new Error(describeProblems(schemaProblems(error)));
  return data;
}
