import { existsSync, lstatSync, mkdirSync, readdirSync, renameSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { findExecutable, pathDirectories } from "./executables.ts";
import { type RunningProgram, Workspace } from "./workspace.ts";

const stagingPrefix = ".installing-";
const abandonedAfterMs = 24 * 60 * 60 * 1000;

export interface InstallOptions {
  /** Ends the install, which then rejects with the signal's reason. */
  signal?: AbortSignal;
  /** How often progress is reported. Default: 3 s. */
  progressMs?: number;
  /** How long the installer may write nothing to disk before it counts as hung. Default: 3 minutes. */
  stallMs?: number;
}

export interface Installation extends InstallOptions {
  installer: string;
  packages: string[];
  /** What must be in `bin` afterwards. */
  programs: readonly string[];
  destination: string;
  report: (line: string) => void;
}

export function findInstaller(): string | undefined {
  return ["micromamba", "mamba", "conda"].map((name) => findExecutable(name, pathDirectories())).find(Boolean);
}

/**
 * Installs packages from conda-forge. The destination appears in one rename, whole or not at all, which needs no
 * lock but suits only programs that do not mind being moved, as Go's do not.
 */
export async function installFromCondaForge(installation: Installation): Promise<void> {
  const { installer, packages, programs, destination } = installation;
  const cache = dirname(destination);
  mkdirSync(cache, { recursive: true });
  removeAbandonedInstalls(cache);
  const staging = new Workspace(join(cache, stagingPrefix));
  try {
    const prefix = join(staging.directory, "environment");
    const command = [
      installer,
      "create",
      "--yes",
      "--prefix",
      prefix,
      "--override-channels",
      "--channel",
      "conda-forge",
    ];
    // A package cache of its own shows how far the download is, and shares no half-written file with another run.
    const env = { ...process.env, CONDA_PKGS_DIRS: join(staging.directory, "packages") };
    const running = staging.start(basename(installer), [...command, ...packages], env);
    await followProgress(running, staging.directory, installation);
    const missing = missingFrom(prefix, programs);
    if (missing.length > 0) throw new Error(`the packages lack ${missing.join(", ")}`);
    publish(prefix, destination, programs);
  } finally {
    await staging.close();
  }
}

async function followProgress(running: RunningProgram, directory: string, installation: Installation): Promise<void> {
  const { report, signal, progressMs = 3000, stallMs = 180_000 } = installation;
  const started = performance.now();
  let last = { bytes: 0, at: started };
  for (;;) {
    const exit = await Promise.race([running.exited, sleep(progressMs, undefined, { signal, ref: false })]);
    if (exit?.succeeded) return;
    if (exit) throw new Error(exit.cause);
    const now = { bytes: bytesUnder(directory), at: performance.now() };
    if (now.bytes !== last.bytes) last = now;
    if (now.at - last.at > stallMs) {
      throw new Error(`${running.name} made no progress for ${stallMs / 1000} s: ${running.logTail()}`);
    }
    report(`Still installing: ${Math.round(now.bytes / 1e6)} MB written in ${Math.round((now.at - started) / 1000)} s`);
  }
}

/** Logs do not count: an installer that only complains is not getting anywhere. */
function bytesUnder(path: string): number {
  try {
    const stats = lstatSync(path);
    if (!stats.isDirectory()) return path.endsWith(".log") ? 0 : stats.size / stats.nlink;
    return readdirSync(path).reduce((sum, name) => sum + bytesUnder(join(path, name)), 0);
  } catch {
    return 0; // The installer has just moved it.
  }
}

function missingFrom(prefix: string, programs: readonly string[]): string[] {
  return programs.filter((name) => !findExecutable(name, [join(prefix, "bin")]));
}

function publish(prefix: string, destination: string, programs: readonly string[]): void {
  const isWhole = (): boolean => missingFrom(destination, programs).length === 0;
  try {
    // A damaged copy goes out with the staging directory.
    if (existsSync(destination) && !isWhole()) renameSync(destination, `${prefix}.damaged`);
    renameSync(prefix, destination);
  } catch (error) {
    if (!isWhole()) throw error; // Otherwise another run was first.
  }
}

/** Only a power cut or the like leaves one behind. */
function removeAbandonedInstalls(cache: string): void {
  for (const name of readdirSync(cache).filter((entry) => entry.startsWith(stagingPrefix))) {
    const stats = lstatSync(join(cache, name), { throwIfNoEntry: false });
    if (stats && Date.now() - stats.mtimeMs > abandonedAfterMs) {
      rmSync(join(cache, name), { recursive: true, force: true });
    }
  }
}
