import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Workspace } from "../../../infra/cli/commands/sandbox/workspace.ts";
import { poll } from "../../../infra/platform/waiting.ts";
import { parseJson } from "../../../shared/util/json.ts";

const GUARD = fileURLToPath(new URL("loopback-only.cjs", import.meta.url));

/** The whole lines of a file that is still being written. */
export function linesOf(file: string): string[] {
  return existsSync(file) ? readFileSync(file, "utf8").split("\n").slice(0, -1) : [];
}

/** Where knap's programs run: outside the checkout, with none of the user's environment, and on loopback alone. */
export function openMachine() {
  const workspace = new Workspace(join(tmpdir(), "knap-rehearsal-"));
  const path = (...names) => join(workspace.directory, ...names);
  const guard = {
    NODE_OPTIONS: `--require ${JSON.stringify(GUARD)}`,
    REHEARSAL_STRAYS: path("strays"),
    METADATA_SERVER_DETECTION: "none",
  };

  function start(name: string, command: string[], env = {}) {
    const withPid = ["/bin/sh", "-c", `echo $$ > ${name}.pid && exec "$@"`, name, ...command];
    const { exited } = workspace.start(name, withPid, { PATH: process.env.PATH, HOME: path(), ...guard, ...env });
    let exit: { cause: string } | undefined;
    void exited.then((how) => {
      exit = how;
    });
    const output = () => readFileSync(path(`${name}.log`), "utf8");
    const entries = () => linesOf(path(`${name}.log`)).flatMap((line) => parseJson(line) ?? []);
    return {
      exited,
      output,
      entries,
      signal: (signal) => exit || process.kill(Number(readFileSync(path(`${name}.pid`), "utf8")), signal),
      /** Gives what `ask` does once that is truthy, and rejects if the program ends first. */
      async until(ask) {
        const answer = await poll(90_000, async () => exit || ask());
        if (exit || !answer) throw new Error(exit?.cause ?? `${name} did not get ready: ${output()}`);
        return answer;
      },
    };
  }

  return {
    path,
    guard,
    start,
    write(name: string, contents: string) {
      writeFileSync(path(name), contents);
      return path(name);
    },
    /** The hosts beyond loopback that a program tried to reach. */
    strays: () => linesOf(path("strays")),
    /** All that each program has printed, by file. */
    logs: () =>
      Object.fromEntries(
        readdirSync(path())
          .filter((file) => file.endsWith(".log"))
          .map((file) => [file, readFileSync(path(file), "utf8")]),
      ),
    stop: () => workspace.close(),
  };
}
