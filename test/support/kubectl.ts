import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { parse, stringify } from "yaml";
import type { Programs } from "../../infra/cli/commands/sandbox/programs.ts";

/** Takes its words separated by spaces, and an object for standard input. Rejects if kubectl fails. */
export type Kubectl = (command: string, input?: object) => Promise<string>;

export function kubectlFor(programs: Programs, kubeconfig: string): Kubectl {
  const flags = [`--kubeconfig=${kubeconfig}`, `--cache-dir=${join(dirname(kubeconfig), "kubectl")}`];
  return async (command, input) => {
    const running = promisify(execFile)(programs.kubectl, [...flags, ...command.split(" ")], { env: {} });
    running.child.stdin?.on("error", () => {}).end(JSON.stringify(input));
    return (await running).stdout.trim();
  };
}

/** Writes a kubeconfig for a ServiceAccount beside the administrator's, and gives its path. */
export async function accountKubeconfig(
  programs: Programs,
  adminKubeconfig: string,
  namespace: string,
  name: string,
): Promise<string> {
  const token = await kubectlFor(programs, adminKubeconfig)(`-n ${namespace} create token ${name}`);
  const config = parse(readFileSync(adminKubeconfig, "utf8"));
  config.users[0].user = { token };
  const file = `${adminKubeconfig}-${namespace}-${name}`;
  writeFileSync(file, stringify(config));
  return file;
}
