import { QUEUED_FUNCTION_NAMES } from "../../shared/api/kinds.ts";
import { inCheckout, startNode, type WatchedProcess } from "./node-process.ts";

/** One function under the real Functions Framework, on a free port of the loopback interface. */
export function startFunction(name: string, env: NodeJS.ProcessEnv): WatchedProcess {
  const preload = new URL("loopback-only.js", import.meta.url).href;
  const framework = inCheckout("node_modules/.bin/functions-framework");
  return startNode(["--import", preload, framework, "--source", "dist/functions/index.js"], {
    FUNCTION_TARGET: name,
    PORT: "0",
    ...env,
  });
}

export async function urlOf(running: WatchedProcess): Promise<string> {
  return (await running.printed(/Listening on (\S+)\n/))[1];
}

export interface FunctionProcesses {
  urls: Record<string, string>;
  /** What they have all logged. */
  log(): string;
  stop(): Promise<unknown>;
}

/** Every function, admission included, each in a process of its own. */
export async function startFunctions(kubeconfig: string): Promise<FunctionProcesses> {
  const names = [...QUEUED_FUNCTION_NAMES, "admission"];
  const processes = names.map((name) => startFunction(name, { KUBECONFIG: kubeconfig }));
  const stop = () => Promise.all(processes.map((running) => running.stop()));
  try {
    const urls = await Promise.all(processes.map(urlOf));
    return {
      urls: Object.fromEntries(names.map((name, index) => [name, urls[index]])),
      log: () => processes.map(({ stderr }) => stderr).join(""),
      stop,
    };
  } catch (error) {
    await stop();
    throw error;
  }
}
