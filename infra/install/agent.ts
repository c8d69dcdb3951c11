import { createHash, randomBytes } from "node:crypto";
import type { V1Container, V1PodSpec, V1Volume } from "@kubernetes/client-node";
import type { z } from "zod";
import { ConfigMap, CoreService, Deployment, Secret } from "../../shared/api/kubernetes.ts";
import { SYSTEM_NAMESPACE } from "../../shared/api/names.ts";
import type { KnapSettings } from "../../shared/config/knap.ts";
import type { Profile } from "../../shared/config/profile.ts";
import type { ClusterApi } from "../../shared/ports/cluster.ts";
import { replicaPermissions } from "../hosts/agent/replica.ts";
import {
  AGENT_NAME,
  AUDIT_PORT,
  type agentSettings,
  DRAIN_SECONDS,
  relayingPermissions,
  STATUS_PORT,
} from "../hosts/agent/settings.ts";
import { profileNamed } from "../hosts/environment.ts";
import { selfSignedCertificate } from "../platform/tls.ts";
import type { Catalog } from "../runtime/catalog.ts";
import { DEAD_LETTERS_METADATA } from "../runtime/dead-letters/record.ts";
import type { Attachment } from "./cloud/attachment.ts";
import { type Manifest, NetworkPolicy, PodDisruptionBudget } from "./kinds.ts";
import { agentPolicy } from "./network-policy.ts";
import { accountManifests } from "./rbac.ts";

const metadata = { namespace: SYSTEM_NAMESPACE, name: AGENT_NAME };
const labels = { "app.kubernetes.io/name": AGENT_NAME };
const DIRECTORIES = { bundle: "/knap/bundle", identity: "/knap/identity", audit: "/knap/audit", scratch: "/tmp" };

/** Not knap-audit, which holds the token of the audit function's account. */
export const AUDIT_SECRET = "knap-audit-webhook";
/** The name on the audit webhook's certificate, whatever address it is reached at. */
export const AUDIT_HOST = `${AGENT_NAME}.${SYSTEM_NAMESPACE}.svc`;

/** The bundle is compressed to fit a ConfigMap, and a stock image has nothing but Node to unpack it with. */
const LAUNCHER = [
  'const fs = require("node:fs");',
  "const [, bundle, unpacked] = process.argv;",
  'fs.writeFileSync(unpacked, require("node:zlib").gunzipSync(fs.readFileSync(bundle)));',
  "import(unpacked);",
].join(" ");

export interface AgentPlan {
  cluster: string;
  profile: string;
  /** Without a project and a topic, it relays nothing. */
  agent: Pick<Attachment["agent"], "image" | "replicas" | "watch" | "audit_webhook"> & Partial<Attachment["agent"]>;
}

export function agentManifests(
  plan: AgentPlan,
  bundle: Buffer,
  { functions }: Catalog,
  settings: KnapSettings,
): Manifest[] {
  const { agent } = plan;
  const permissions = [...replicaPermissions(profileNamed(plan.profile), functions), ...relayingPermissions(agent)];
  const data = agent.identity_provider ? { "credentials.json": federatedCredentials(agent.identity_provider) } : {};
  const annotations = { "knap.dev/bundle": createHash("sha256").update(bundle).digest("hex") };
  const ports = [
    { name: "metrics", port: STATUS_PORT },
    ...(agent.audit_webhook ? [{ name: "audit", port: 443, targetPort: AUDIT_PORT }] : []),
  ];
  const template = { metadata: { labels, annotations }, spec: podSpec(plan) };
  return [
    ...accountManifests(AGENT_NAME, permissions),
    { kind: ConfigMap, object: { metadata, data, binaryData: { "agent.mjs.gz": bundle.toString("base64") } } },
    // The agent may change this one, but create none.
    { kind: ConfigMap, object: { metadata: DEAD_LETTERS_METADATA } },
    { kind: CoreService, object: { metadata: { ...metadata, labels }, spec: { selector: labels, ports } } },
    { kind: NetworkPolicy, object: { metadata, spec: agentPolicy(labels, settings) } },
    { kind: PodDisruptionBudget, object: { metadata, spec: { maxUnavailable: 1, selector: { matchLabels: labels } } } },
    {
      kind: Deployment,
      object: { metadata, spec: { replicas: agent.replicas, selector: { matchLabels: labels }, template } },
    },
  ];
}

/** Only such an agent has an identity in the cloud. */
export async function agentIsTerraforms(api: ClusterApi): Promise<boolean> {
  return (await api.get(ConfigMap, SYSTEM_NAMESPACE, AGENT_NAME))?.data?.["credentials.json"] !== undefined;
}

export async function newAuditSecret(): Promise<Manifest> {
  const { cert, key } = await selfSignedCertificate([AUDIT_HOST]);
  const stringData = { token: randomBytes(32).toString("hex"), "tls.crt": cert, "tls.key": key };
  return { kind: Secret, object: { metadata: { namespace: SYSTEM_NAMESPACE, name: AUDIT_SECRET }, stringData } };
}

function podSpec(plan: AgentPlan): V1PodSpec {
  const { identity_provider, audit_webhook } = plan.agent;
  const serviceAccountToken = {
    path: "token",
    audience: `https://iam.googleapis.com/${identity_provider}`,
    expirationSeconds: 3600,
  };
  const volumes: (V1Volume & { name: keyof typeof DIRECTORIES })[] = [
    { name: "bundle", configMap: { name: AGENT_NAME } },
    { name: "scratch", emptyDir: {} },
  ];
  if (identity_provider) volumes.push({ name: "identity", projected: { sources: [{ serviceAccountToken }] } });
  if (audit_webhook) volumes.push({ name: "audit", secret: { secretName: AUDIT_SECRET } });
  const volumeMounts = volumes.map(({ name }) => ({ name, mountPath: DIRECTORIES[name] }));
  return {
    serviceAccountName: AGENT_NAME,
    enableServiceLinks: false,
    terminationGracePeriodSeconds: DRAIN_SECONDS + 30,
    securityContext: {
      runAsNonRoot: true,
      runAsUser: 1000,
      runAsGroup: 1000,
      seccompProfile: { type: "RuntimeDefault" },
    },
    topologySpreadConstraints: [
      {
        maxSkew: 1,
        topologyKey: "kubernetes.io/hostname",
        whenUnsatisfiable: "ScheduleAnyway",
        labelSelector: { matchLabels: labels },
      },
    ],
    volumes,
    containers: [{ ...container(plan), volumeMounts }],
  };
}

/** An agent that only relays keeps a small heap. One that carries requests needs the speed of a large one. */
export function nodeFlags({ dataPlane }: Profile): string[] {
  return dataPlane === "knap" ? [] : ["--optimize-for-size"];
}

function container({ cluster, profile, agent }: AgentPlan): V1Container {
  const { project, topic, watch, identity_provider, audit_webhook } = agent;
  const audit_directory = audit_webhook ? DIRECTORIES.audit : undefined;
  const relaying = { project, topic, watch, audit_directory };
  const settings: z.input<typeof agentSettings> = { version: 1, cluster, profile, ...relaying };
  const environment = {
    KNAP_AGENT: JSON.stringify(settings),
    // The node's own Google account must never stand in for the agent's.
    METADATA_SERVER_DETECTION: "none",
    ...(identity_provider && { GOOGLE_APPLICATION_CREDENTIALS: `${DIRECTORIES.bundle}/credentials.json` }),
  };
  return {
    name: "agent",
    image: agent.image,
    command: [
      "node",
      ...nodeFlags(profileNamed(profile)),
      "-e",
      LAUNCHER,
      `${DIRECTORIES.bundle}/agent.mjs.gz`,
      `${DIRECTORIES.scratch}/agent.mjs`,
    ],
    env: [
      ...Object.entries(environment).map(([name, value]) => ({ name, value })),
      { name: "KNAP_POD_IP", valueFrom: { fieldRef: { fieldPath: "status.podIP" } } },
    ],
    ports: [{ name: "metrics", containerPort: STATUS_PORT }],
    readinessProbe: { httpGet: { path: "/readyz", port: STATUS_PORT }, periodSeconds: 2, timeoutSeconds: 5 },
    livenessProbe: { httpGet: { path: "/healthz", port: STATUS_PORT }, initialDelaySeconds: 15, timeoutSeconds: 5 },
    // An activator carries every request, and holds the start of each waiting one's body.
    resources:
      profileNamed(profile).dataPlane === "knap"
        ? { requests: { cpu: "300m", memory: "128Mi" }, limits: { memory: "1Gi" } }
        : { requests: { cpu: "25m", memory: "128Mi" }, limits: { memory: "512Mi" } },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ["ALL"] } },
    terminationMessagePolicy: "FallbackToLogsOnError",
  };
}

/** Holds no key: it tells Google's library to exchange the pod's own token for one of Google's. */
function federatedCredentials(provider: string): string {
  return JSON.stringify({
    type: "external_account",
    audience: `//iam.googleapis.com/${provider}`,
    subject_token_type: "urn:ietf:params:oauth:token-type:jwt",
    token_url: "https://sts.googleapis.com/v1/token",
    credential_source: { file: `${DIRECTORIES.identity}/token` },
  });
}
