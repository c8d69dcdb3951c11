import { existsSync, readFileSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { freePort } from "../../infra/cli/commands/sandbox/control-plane.ts";
import { findExecutable, pathDirectories } from "../../infra/cli/commands/sandbox/executables.ts";
import type { Search } from "../../infra/cli/commands/sandbox/programs.ts";
import { Workspace } from "../../infra/cli/commands/sandbox/workspace.ts";
import { poll } from "../../infra/platform/waiting.ts";
import { describeIfFound } from "../support/programs.ts";

export interface Emulator {
  /** The value for PUBSUB_EMULATOR_HOST. */
  host: string;
  /** A REST call to a path under /v1/. Rejects unless it succeeds. */
  call(method: string, path: string, body?: object): Promise<Record<string, unknown>>;
  /** Takes what a pull subscription holds, and gives each message's JSON. */
  pull(subscription: string): Promise<unknown[]>;
  stop(): Promise<void>;
}

/** A suite that needs the Cloud SDK's Pub/Sub emulator. Await it at the top of a test file. */
export async function describeWithEmulator(name: string, suite: (start: () => Promise<Emulator>) => void) {
  describeIfFound(name, findEmulator(), (launcher) => suite(() => startEmulator(launcher)));
}

/** By where `gcloud` lies. It is not run, since it would look for a metadata server and for updates. */
export function findEmulator(): Search<string> {
  const howToGet = "Install the Google Cloud SDK and Java, and run `gcloud components install pubsub-emulator`.";
  const gcloud = findExecutable("gcloud", pathDirectories());
  if (!gcloud) return { found: false, why: "PATH has no gcloud.", howToGet };
  const sdk = dirname(dirname(realpathSync(gcloud)));
  const launcher = join(sdk, "platform/pubsub-emulator/bin/cloud-pubsub-emulator");
  if (!existsSync(launcher)) return { found: false, why: `${sdk} has no Pub/Sub emulator.`, howToGet };
  if (!process.env.JAVA_HOME && !findExecutable("java", pathDirectories()))
    return { found: false, why: "The Pub/Sub emulator needs Java, and PATH has none.", howToGet };
  return { found: true, programs: launcher };
}

export async function startEmulator(launcher: string): Promise<Emulator> {
  const workspace = new Workspace(join(tmpdir(), "knap-pubsub-"));
  const host = await launch(workspace, launcher).catch(async (error) => {
    await workspace.close();
    throw error;
  });
  async function call(method, path, body = undefined) {
    const headers = { "content-type": "application/json" };
    const response = await fetch(`http://${host}/v1/${path}`, { method, headers, body: JSON.stringify(body) });
    if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${await response.text()}`);
    return response.json();
  }
  async function pull(subscription) {
    const request = { maxMessages: 1000, returnImmediately: true };
    const { receivedMessages = [] } = await call("POST", `${subscription}:pull`, request);
    const ackIds = receivedMessages.map(({ ackId }) => ackId);
    if (ackIds.length > 0) await call("POST", `${subscription}:acknowledge`, { ackIds });
    return receivedMessages.map(({ message }) => JSON.parse(Buffer.from(message.data, "base64").toString()));
  }
  return { host, call, pull, stop: () => workspace.close() };
}

async function launch(workspace: Workspace, launcher: string): Promise<string> {
  const { PATH, JAVA_HOME } = process.env;
  // A short run gains nothing from the optimising compiler, which would take a core.
  const env = { PATH, JAVA_HOME, JAVA_OPTS: "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Xmx512m" };
  const log = () => readFileSync(join(workspace.directory, "emulator.log"), "utf8");
  for (let attempt = 1; ; attempt++) {
    // Given port 0 it does not say which one it took, and another process may take this one first.
    const port = await freePort();
    const program = workspace.start("emulator", [launcher, "--host=127.0.0.1", `--port=${port}`], env);
    let ended = false;
    void program.exited.then(() => {
      ended = true;
    });
    if ((await poll(90_000, async () => ended || log().includes("Server started"))) && !ended)
      return `127.0.0.1:${port}`;
    if (attempt === 5 || !log().includes("Address already in use"))
      throw new Error(`The Pub/Sub emulator did not start: ${program.logTail()}`);
  }
}
