import { generateKeyPairSync, randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { kubeconfigText } from "../../../kubernetes/login.ts";
import { selfSignedCertificate } from "../../../platform/tls.ts";

/** The files in a control plane's directory, which is also its programs' working directory. */
export const files = {
  kubeconfig: "kubeconfig",
  certificate: "tls.crt",
  key: "tls.key",
  serviceAccountKey: "service-account.key",
  tokens: "tokens.csv",
  auditPolicy: "audit-policy.yaml",
  auditLog: "audit.log",
  // etcd wants a socket's name to look like host:port.
  etcdSocket: "etcd:2379",
  etcdPeerSocket: "etcd:2380",
} as const;

export interface AdminCredentials {
  certificateAuthority: string;
  token: string;
}

/** Writes what the API server reads when it starts. */
export async function writeServerFiles(directory: string): Promise<AdminCredentials> {
  const { cert, key } = await selfSignedCertificate(["127.0.0.1", "localhost"]);
  const token = randomBytes(24).toString("hex");
  const signingKey = generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey;
  write(directory, files.certificate, cert);
  write(directory, files.key, key);
  write(directory, files.tokens, `${token},admin,admin,system:masters\n`);
  write(directory, files.serviceAccountKey, signingKey.export({ type: "sec1", format: "pem" }).toString());
  write(
    directory,
    files.auditPolicy,
    stringify({
      apiVersion: "audit.k8s.io/v1",
      kind: "Policy",
      omitStages: ["RequestReceived"],
      rules: [{ level: "Metadata" }],
    }),
  );
  return { certificateAuthority: cert, token };
}

export function writeKubeconfig(directory: string, server: string, admin: AdminCredentials): void {
  const cluster = { server, "certificate-authority-data": Buffer.from(admin.certificateAuthority).toString("base64") };
  write(directory, files.kubeconfig, kubeconfigText(cluster, { token: admin.token }));
}

function write(directory: string, name: string, content: string): void {
  writeFileSync(join(directory, name), content, { mode: 0o600 });
}
