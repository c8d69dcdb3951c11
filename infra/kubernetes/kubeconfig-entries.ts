// A kubeconfig's clusters and users. Each field is honoured or refused by name: one that was dropped could leave knap
// with other permissions than kubectl has.
import { readFileSync } from "node:fs";
import { resolve, sep } from "node:path";
import { z } from "zod";
import { parseAs } from "../../shared/api/problems.ts";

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

/** The body of an entry, and the folder from which its relative paths start. */
export interface Entry {
  body: unknown;
  folder: string;
}

type Plugin = z.infer<typeof plugin>;
export type ClusterEntry = z.infer<typeof clusterEntry>;
export type UserEntry = z.infer<typeof userEntry>;

export function readCluster(entry: Entry): ClusterEntry {
  const { cluster } = parseAs(z.object({ cluster: clusterEntry }), { cluster: entry.body });
  return { ...cluster, "certificate-authority": beside(entry, cluster["certificate-authority"]) };
}

export function readUser(entry: Entry, cluster: ClusterEntry): UserEntry {
  const { "token-file": tokenFile, ...user } = parseAs(z.object({ user: userEntry }), { user: entry.body ?? {} }).user;
  return {
    ...user,
    "client-certificate": beside(entry, user["client-certificate"]),
    "client-key": beside(entry, user["client-key"]),
    tokenFile: beside(entry, user.tokenFile || tokenFile),
    exec: user.exec && pluginCall(user.exec, entry, cluster),
  };
}

/** In base64, as a kubeconfig holds it. */
export function authorityOf(cluster: ClusterEntry): string | undefined {
  const file = cluster["certificate-authority"];
  return file ? readFileSync(file, "base64") : cluster["certificate-authority-data"];
}

/** Adds what kubectl does for a credential plugin and the client library does not. */
function pluginCall(exec: Plugin, user: Entry, cluster: ClusterEntry): Plugin {
  const { apiVersion, command, env = [], provideClusterInfo } = exec;
  const spec = { interactive: false, cluster: provideClusterInfo ? clusterInfo(cluster) : undefined };
  const info = { name: "KUBERNETES_EXEC_INFO", value: JSON.stringify({ apiVersion, kind: "ExecCredential", spec }) };
  const isPath = command.includes("/") || command.includes(sep);
  return { ...exec, command: isPath ? resolve(user.folder, command) : command, env: apiVersion ? [...env, info] : env };
}

function clusterInfo(cluster: ClusterEntry): object {
  const { "certificate-authority": _file, extensions, ...info } = cluster;
  const config = extensions?.find(({ name }) => name === "client.authentication.k8s.io/exec")?.extension;
  return { ...info, "certificate-authority-data": authorityOf(cluster), config };
}

function beside({ folder }: Entry, path: string | undefined): string | undefined {
  return path ? resolve(folder, path) : undefined;
}
