import { z } from "zod";
import { Secret, ServiceAccount } from "../../shared/api/kubernetes.ts";
import type { Revision } from "../../shared/api/serving.ts";
import type { ClusterApi } from "../../shared/ports/cluster.ts";
import type { RegistryCredential } from "../../shared/ports/registry.ts";
import { parseJson } from "../../shared/util/json.ts";
import { canonicalRegistry } from "../../shared/util/text/image.ts";

const entries = z.record(
  z.string(),
  z
    .object({
      username: z.string(),
      password: z.string(),
      auth: z.string(),
      identitytoken: z.string(),
      registrytoken: z.string(),
    })
    .partial(),
);

/** A credential, and the images that it is for: a host, perhaps with wildcards, and perhaps a path. */
export interface Login {
  scope: string;
  credential: RegistryCredential;
}

/** The logins that the kubelet will have for this Revision: from its own pull secrets, then its ServiceAccount's. */
export async function readLogins(api: ClusterApi, { metadata: { namespace }, spec = {} }: Revision): Promise<Login[]> {
  const account = await api.get(ServiceAccount, namespace, spec.serviceAccountName || "default");
  const names = new Set(
    [...(spec.imagePullSecrets ?? []), ...(account?.imagePullSecrets ?? [])].map(({ name = "" }) => name),
  );
  const secrets = await Promise.all([...names].map((name) => api.get(Secret, namespace, name)));
  return secrets.flatMap((secret) => loginsIn(secret?.data ?? {}));
}

function loginsIn(data: Record<string, string>): Login[] {
  const document = (key: string): unknown => parseJson(decode(data[key] ?? ""));
  const found =
    z.object({ auths: entries }).safeParse(document(".dockerconfigjson")).data?.auths ??
    entries.safeParse(document(".dockercfg")).data;
  return Object.entries(found ?? {}).map(([scope, { auth, username, password, identitytoken, registrytoken }]) => {
    const [, user = username, secret = password] = /^([^:]*):(.*)$/s.exec(decode(auth ?? "")) ?? [];
    return {
      scope,
      credential: { username: user, password: secret, identityToken: identitytoken, registryToken: registrytoken },
    };
  });
}

function decode(base64: string): string {
  return Buffer.from(base64, "base64").toString();
}

/** Only the credentials that were given for this very registry, the most specific first. */
export function credentialsFor(registry: string, repository: string, logins: Login[]): RegistryCredential[] {
  const covers = ({ scope }: Login): boolean => {
    const [host = "", ...path] = scope.replace(/^https?:\/\//, "").split("/");
    const prefix = path.filter((part, index) => part && !(index === 0 && /^v[12]$/.test(part))).join("/");
    return (
      hostMatches(canonicalRegistry(host), registry) && (prefix === "" || `${repository}/`.startsWith(`${prefix}/`))
    );
  };
  return logins
    .filter(covers)
    .sort((a, b) => b.scope.length - a.scope.length)
    .map(({ credential }) => credential);
}

/** As in the kubelet, `*` stands for part of one label, and ports must be the same. */
function hostMatches(pattern: string, host: string): boolean {
  const escaped = pattern.replace(/[^\w*-]/g, "\\$&").replace(/\*+/g, "[\\w-]*");
  return pattern.length <= 255 && pattern.split("*").length <= 4 && new RegExp(`^${escaped}$`, "i").test(host);
}
