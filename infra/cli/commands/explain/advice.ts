// The words for each way in which a pod fails, whether the pod tells of it or only its traces do.

import { ConfigMap, Secret } from "../../../../shared/api/kubernetes.ts";
import type { Kind } from "../../../../shared/api/schema.ts";
import { ABOUT_HELPER, HELPER_ADVICE } from "../../../../shared/serving/diagnosis.ts";
import type { Finding } from "./finding.ts";

export type Account = Omit<Finding, "blocker">;

export interface Need {
  kind: Kind;
  name?: string;
  key?: string;
}

/** The Secret or ConfigMap whose absence the kubelet complains of. */
export function needIn(message = ""): Need | undefined {
  const { type, name, key } =
    [
      /\b(?<type>secret|configmap)s? "(?<name>[^"]+)" not found/i,
      /find key (?<key>\S+) in (?<type>Secret|ConfigMap) [^/\s]+\/(?<name>[\w.-]*\w)/,
      /non-existent (?<type>secret|config) key: (?<key>\S+)/,
    ]
      .map((pattern) => pattern.exec(message)?.groups)
      .find(Boolean) ?? {};
  return type ? { kind: type.toLowerCase() === "secret" ? Secret : ConfigMap, name, key } : undefined;
}

export function lacking({ kind, name, key }: Need, namespace: string): Account {
  const problem = kind === Secret ? "SecretMissing" : "ConfigMapMissing";
  const title = name ? `${kind.kind} "${name}"` : `a mounted ${kind.kind}`;
  if (key)
    return {
      problem,
      cause: `The pod needs the key "${key}" of ${title}, which has no such key.`,
      next: "Add the key, or correct its name in the template.",
    };
  const command = `kubectl create ${kind === Secret ? "secret generic" : "configmap"} ${name} -n ${namespace}`;
  return {
    problem,
    cause: `The pod needs ${title}, which does not exist in the namespace "${namespace}".`,
    next: `Create it (${command} --from-literal=KEY=VALUE), or correct its name in the template.`,
  };
}

export function unavailableImage(image: string | undefined, said: string | undefined): Account {
  return {
    problem: "ImageUnavailable",
    cause: withDetail(`The image${image ? ` "${image}"` : ""} cannot be pulled`, said),
    next: "Check the image's name and tag, and that it was pushed. A private image needs imagePullSecrets, in the template or on its ServiceAccount.",
  };
}

export function crashed(container: string | undefined, code: number | undefined, reason?: string): Account {
  const who = container ? `Container "${container}"` : "A container";
  const account = (cause: string, next: string): Account => ({ problem: "Crash", cause: `${who} ${cause}`, next });
  if (reason === "OOMKilled")
    return account("ran out of memory and was killed.", "Raise resources.limits.memory, or make it use less.");
  if (reason === "StartError" || reason === "ContainerCannotRun")
    return account(
      "could not be started.",
      "Check its command, and that the image is built for the node's architecture.",
    );
  if (code === 0)
    return account(
      "exits with code 0 instead of serving.",
      "Run a server that stays in the foreground and listens on $PORT.",
    );
  return account(
    code === undefined ? "keeps exiting." : `exits with code ${code}.`,
    "Fix what makes it exit, in the image or in its command and environment, and deploy again.",
  );
}

/** From the words of a diagnosis or a condition, if they are about the helper. */
export function failingHelper(message = ""): Account | undefined {
  const [from, to] = [message.indexOf(ABOUT_HELPER), message.lastIndexOf(HELPER_ADVICE)];
  if (from < 0 || to < from) return undefined;
  return { problem: "HelperFailing", cause: message.slice(from, to).trim(), next: HELPER_ADVICE };
}

export function failingProbe(said: string | undefined): Account {
  return {
    problem: "ProbeFailing",
    cause: withDetail("The application runs, but does not pass its probe", said),
    next: "Make it listen on $PORT on every address, not only localhost, and check the probe's path and port. If it is only slow, give the probe and the progress deadline more time.",
  };
}

export function unschedulable(said: string | undefined): Account {
  return {
    problem: "Unschedulable",
    cause: withDetail("No node can take the pod", said),
    next: "Lower resources.requests, loosen the node selector, affinity or tolerations, or add a node that fits.",
  };
}

export function withDetail(statement: string, detail: string | undefined): string {
  return detail?.trim() ? `${statement}: ${detail.trim()}` : `${statement}.`;
}
