// Makes a checkout runnable. Plain JavaScript without dependencies, because it runs before `npm ci` has.
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("../..", import.meta.url));
const lockDirectory = join(root, ".build-lock");
const buildStamp = join(root, "dist", ".source-hash");
const sourceDirectories = ["functions", "shared", "infra"];
const buildSettings = ["package.json", "package-lock.json", "tsconfig.json"];
const compiler = join(root, "node_modules/typescript/bin/tsc");

/** An installed package comes built, and has no sources. */
const isCheckout = existsSync(join(root, "tsconfig.json"));

/** For npm's `prepare` script. It leaves the dependencies as npm has just made them, unless it cannot build with those. */
export async function prepareForNpm() {
  // This is the `npm ci` that install() started. Its caller holds the lock, and builds next.
  if (process.env.KNAP_PREPARING === root) return;
  // npm hands --global down to the install in its temporary clone, and the two then write over each other.
  if (process.env._PACOTE_NO_PREPARE_ && process.env.npm_config_global === "true") {
    say('npm cannot install from git with --global. Run: npm install --global "./$(npm pack --silent GIT_URL)"');
    process.exit(1);
  }
  await prepare(() => existsSync(compiler));
}

/** Installs and builds whatever is missing or stale. When it cannot, it says why and ends the process. */
export async function prepare(dependenciesWillDo = dependenciesAreCurrent) {
  try {
    requireSupportedNode();
    if (!isCheckout || (dependenciesWillDo() && buildIsCurrent())) return;
    await withLock(async () => {
      // Whoever held the lock before may have done the work.
      if (!dependenciesWillDo()) await install();
      if (!buildIsCurrent()) await build();
    });
  } catch (error) {
    say(error instanceof Error ? error.message : String(error));
    process.exit(1);
  }
}

/**
 * Standard output belongs to the command, which may be printing JSON.
 * @param {string} line
 */
function say(line) {
  process.stderr.write(`knap: ${line}\n`);
}

function requireSupportedNode() {
  const [major = 0, minor = 0] = process.versions.node.split(".").map(Number);
  if (major < 20 || (major === 20 && minor < 19)) {
    throw new Error(`Node 20.19 or later is needed, and this is ${process.versions.node}. Install a newer Node.`);
  }
}

/** @typedef {{ version?: string, integrity?: string, optional?: boolean }} LockedPackage */

/**
 * @param {string} file
 * @returns {Record<string, LockedPackage>}
 */
function lockedPackages(file) {
  try {
    return JSON.parse(readFileSync(join(root, file), "utf8")).packages ?? {};
  } catch {
    return {};
  }
}

/** npm records each finished install in node_modules, so one that was made by hand counts too. */
function dependenciesAreCurrent() {
  const installed = lockedPackages("node_modules/.package-lock.json");
  const wanted = Object.entries(lockedPackages("package-lock.json")).filter(([path]) => path !== "");
  return (
    wanted.length > 0 &&
    wanted.every(([path, { version, integrity, optional }]) => {
      const found = installed[path];
      if (!found) return optional === true; // Such as another platform's binaries.
      return found.version === version && found.integrity === integrity && existsSync(join(root, path));
    })
  );
}

async function install() {
  // The flags override NODE_ENV=production, and the silence that `npm run -s` hands down.
  const flags = ["--include=dev", "--include=optional", "--no-audit", "--no-fund", "--loglevel=error"];
  // And what `npm install --global` and `npm pack --dry-run` hand down to the `prepare` script.
  flags.push("--global=false", "--dry-run=false");
  const npm = process.env.npm_execpath;
  const command = npm?.endsWith("npm-cli.js") ? [process.execPath, npm] : ["npm"];
  if (!(await runStep("installing dependencies", [...command, "ci", ...flags]))) {
    throw new Error("`npm ci` failed. Fix the cause above, then run this again.");
  }
}

/**
 * @param {string} directory
 * @returns {string[]}
 */
function sourcesUnder(directory) {
  if (!existsSync(join(root, directory))) return [];
  return readdirSync(join(root, directory), { withFileTypes: true }).flatMap((entry) => {
    if (entry.name.startsWith(".")) return []; // Editors' scratch files, which tsc skips too.
    const path = `${directory}/${entry.name}`;
    if (entry.isDirectory()) return sourcesUnder(path);
    return /\.([cm]?ts|json)$/.test(path) ? [path] : [];
  });
}

/** By content, because switching branches and copying make modification times lie. */
function sourceHash() {
  const hash = createHash("sha256");
  for (const path of [...buildSettings, ...sourceDirectories.flatMap(sourcesUnder).sort()]) {
    hash.update(`${path}\0`);
    hash.update(readFileSync(join(root, path)));
    hash.update("\0");
  }
  return hash.digest("hex");
}

function buildIsCurrent() {
  return readIfPresent(buildStamp) === sourceHash();
}

async function build() {
  // Hashed first and stamped last: an edit during the build, or an interruption, leaves it stale.
  const hash = sourceHash();
  rmSync(buildStamp, { force: true });
  rmSync(join(root, "dist"), { recursive: true, force: true });
  if (!(await runStep("building", [process.execPath, compiler]))) {
    throw new Error("The build failed. Fix the errors above, then run this again.");
  }
  writeFileSync(buildStamp, hash);
}

/**
 * @param {string} activity
 * @param {string[]} command
 * @returns {Promise<boolean>} Whether it succeeded.
 */
async function runStep(activity, [program = "", ...args]) {
  say(`${activity}...`);
  const started = Date.now();
  const env = { ...process.env, KNAP_PREPARING: root };
  const child = spawn(program, args, { cwd: root, env, stdio: ["ignore", 2, 2] });
  // The child holds the lock too, since it goes on writing if this process alone is killed.
  if (child.pid) claim(child.pid);
  const ticker = setInterval(() => say(`still ${activity} (${Math.round((Date.now() - started) / 1000)} s)`), 5000);
  try {
    const [code] = await once(child, "exit");
    return code === 0;
  } catch {
    throw new Error(`Cannot run ${program}. Check that it is installed and on PATH.`);
  } finally {
    clearInterval(ticker);
    if (child.pid) withdraw(child.pid);
  }
}

/**
 * Each contender leaves a file named after its process, then looks for a live rival, and backs off if there is one.
 * A dead holder's file is no rival, so there is no takeover for two contenders to race over.
 * @param {() => Promise<void>} work
 */
async function withLock(work) {
  let announced = false;
  try {
    for (;;) {
      claim(process.pid);
      const rival = liveRival();
      if (rival === undefined) return await work();
      withdraw(process.pid);
      if (!announced) say(`waiting for process ${rival} to finish building (if it is not, remove ${lockDirectory})`);
      announced = true;
      await new Promise((resolve) => setTimeout(resolve, 50 + Math.random() * 200));
    }
  } finally {
    withdraw(process.pid);
  }
}

/** @param {number} pid */
function claim(pid) {
  for (;;) {
    try {
      mkdirSync(lockDirectory, { recursive: true });
      return writeFileSync(join(lockDirectory, String(pid)), "");
    } catch (error) {
      if (codeOf(error) !== "ENOENT") throw error; // Otherwise a rival has just removed the empty directory.
    }
  }
}

/** @param {number} pid */
function withdraw(pid) {
  rmSync(join(lockDirectory, String(pid)), { force: true });
  try {
    rmdirSync(lockDirectory);
  } catch {
    // It holds another claim, or is gone already.
  }
}

/** @returns {number | undefined} */
function liveRival() {
  for (const pid of readdirSync(lockDirectory).map(Number)) {
    if (!(pid > 0) || pid === process.pid) continue;
    if (isAlive(pid)) return pid;
    withdraw(pid);
  }
  return undefined;
}

/** @param {number} pid */
function isAlive(pid) {
  try {
    process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === "EPERM";
  }
  // In a container without an init process, the dead stay as zombies.
  return !/\) Z /.test(readIfPresent(`/proc/${pid}/stat`) ?? "");
}

/**
 * @param {string} file
 * @returns {string | undefined}
 */
function readIfPresent(file) {
  try {
    return readFileSync(file, "utf8");
  } catch {
    return undefined;
  }
}

/** @param {unknown} error */
function codeOf(error) {
  return error instanceof Error && "code" in error ? error.code : undefined;
}
