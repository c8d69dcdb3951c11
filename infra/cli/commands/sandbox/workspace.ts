import { type ChildProcess, type ChildProcessByStdio, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { closeSync, mkdirSync, openSync, readFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join, resolve } from "node:path";
import type { Writable } from "node:stream";
import { stripVTControlCharacters } from "node:util";

// Its input ends when this process does, however that happens. Until then it keeps the list of process groups.
const watchdogScript = `
trap '' HUP INT TERM
groups=' '
while read -r change group; do
  case $change:$groups in
    started:*) groups="$groups$group " ;;
    ended:*" $group "*) groups="\${groups%% $group *} \${groups#* $group }" ;;
  esac
done
for group in $groups; do kill -s KILL -- "-$group"; done
rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }`;

// A program announces itself before it runs, so there is no moment at which the watchdog could miss it.
const launchScript = `echo "started $$" >&3 && exec "$@" 3>&-`;

export interface Exit {
  succeeded: boolean;
  /** One line that names the program and ends with the end of its log. */
  cause: string;
}

export interface RunningProgram {
  readonly name: string;
  readonly pid: number | undefined;
  /** Never rejects. */
  readonly exited: Promise<Exit>;
  /** The last lines of its output, as one line. */
  logTail(): string;
}

/** A private directory and the programs that run in it. Neither outlives this process, even after SIGKILL. */
export class Workspace {
  readonly directory: string;
  readonly #watchdog: ChildProcessByStdio<Writable, null, null>;
  readonly #watchdogEnded: Promise<string>;
  readonly #running = new Map<ChildProcess, Promise<Exit>>();
  #closed: Promise<void> | undefined;

  /** The directory's path is `prefix` and a random suffix. */
  constructor(prefix: string) {
    this.directory = resolve(prefix + randomBytes(6).toString("hex"));
    mkdirSync(this.directory, { mode: 0o700 });
    // Detached, like the programs, so that Ctrl-C and a closing terminal reach only this process.
    this.#watchdog = spawn("/bin/sh", ["-c", watchdogScript, "knap-watchdog", this.directory], {
      cwd: "/",
      env: { PATH: `/usr/bin:/bin:${process.env.PATH}` },
      detached: true,
      stdio: ["pipe", "ignore", "ignore"],
    });
    this.#watchdog.stdin.on("error", () => {}); // close() does without it, should someone kill it.
    this.#watchdogEnded = ending(this.#watchdog);
  }

  /** Runs a command in the directory, with its output in `<name>.log` there. */
  start(name: string, command: string[], env: NodeJS.ProcessEnv): RunningProgram {
    if (this.#closed) throw new Error(`Cannot start ${name}: its directory has been removed.`);
    const logFile = join(this.directory, `${name}.log`);
    const log = openSync(logFile, "w");
    const child = spawn("/bin/sh", ["-c", launchScript, name, ...command], {
      cwd: this.directory,
      env,
      detached: true,
      stdio: ["ignore", log, log, this.#watchdog.stdin],
    });
    closeSync(log);
    const logTail = (): string => tailOf(logFile);
    const exited = ending(child).then((how): Exit => {
      killGroup(child); // Whatever it left behind.
      this.#running.delete(child);
      this.#watchdog.stdin.write(`ended ${child.pid}\n`); // Its id may now be given to a stranger.
      return { succeeded: child.exitCode === 0, cause: `${name} ${how}: ${logTail()}` };
    });
    this.#running.set(child, exited);
    return { name, pid: child.pid, exited, logTail };
  }

  /** Kills the programs, whose state is about to be removed anyway, and removes the directory. Idempotent. */
  close(): Promise<void> {
    this.#closed ??= this.#close();
    return this.#closed;
  }

  async #close(): Promise<void> {
    for (const child of this.#running.keys()) killGroup(child);
    await Promise.all(this.#running.values());
    this.#watchdog.stdin.end();
    await this.#watchdogEnded;
    await rm(this.directory, { recursive: true, force: true, maxRetries: 3 });
  }
}

function ending(child: ChildProcess): Promise<string> {
  return new Promise((settle) => {
    child.on("error", (error) => settle(`could not be started (${error.message})`));
    child.on("exit", (code, signal) => settle(signal ? `was killed by ${signal}` : `exited with code ${code}`));
  });
}

function killGroup({ pid }: ChildProcess): void {
  try {
    if (pid) process.kill(-pid, "SIGKILL");
  } catch {
    // The group is empty already.
  }
}

function tailOf(logFile: string): string {
  let log = "";
  try {
    log = readFileSync(logFile).subarray(-4096).toString();
  } catch {
    // The directory was removed under the program.
  }
  const lines = stripVTControlCharacters(log)
    .split(/[\r\n]/)
    .map((line) => line.trim())
    .filter((line) => line !== "");
  return lines.slice(-3).join(" | ").slice(-500) || "(no output)";
}
