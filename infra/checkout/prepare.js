// Makes a checkout runnable. Plain JavaScript without dependencies, because it runs before `npm ci` has.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("../..", import.meta.url));
const compiler = join(root, "node_modules/typescript/bin/tsc");

/** For npm's `prepare` script. It leaves the dependencies as npm has just made them, unless it cannot build with those. */
export function prepareForNpm() {
  // npm hands --global down to the install in its temporary clone, and the two then write over each other.
  if (process.env._PACOTE_NO_PREPARE_ && process.env.npm_config_global === "true")
    fail('npm cannot install from git with --global. Run: npm install --global "./$(npm pack --silent GIT_URL)"');
  // The compiler leaves the output of a source that is gone, and that must not be packed.
  if (existsSync(join(root, "tsconfig.json"))) rmSync(join(root, "dist"), { recursive: true, force: true });
  prepare(() => existsSync(compiler));
}

/** Installs what is missing, and compiles what has changed. When it cannot, it says why and ends the process. */
export function prepare(dependenciesWillDo = dependenciesAreCurrent) {
  const [major = 0, minor = 0] = process.versions.node.split(".").map(Number);
  if (major < 20 || (major === 20 && minor < 19))
    fail(`Node 20.19 or later is needed, and this is ${process.versions.node}. Install a newer Node.`);
  // An installed package comes built, and has no sources.
  if (!existsSync(join(root, "tsconfig.json"))) return;
  if (!dependenciesWillDo()) {
    console.error("knap: installing dependencies...");
    // These override NODE_ENV=production, and what `npm run -s`, `--global` and `--dry-run` hand down to a script.
    const flags = "--include=dev --include=optional --loglevel=error --global=false --dry-run=false".split(" ");
    // On Windows, `npm` is a script that only a shell can run.
    const [npm, ...cli] = process.env.npm_execpath?.endsWith("npm-cli.js")
      ? [process.execPath, process.env.npm_execpath]
      : ["npm"];
    run("`npm ci`", npm, [...cli, "ci", "--no-audit", "--no-fund", ...flags]);
  }
  run("The build", process.execPath, [compiler, "--incremental"]);
}

/** npm records each finished install in node_modules, so one that was made by hand counts too. */
function dependenciesAreCurrent() {
  if (!existsSync(join(root, "node_modules/.package-lock.json"))) return false;
  const [wanted, installed] = ["package-lock.json", "node_modules/.package-lock.json"].map(
    (file) => JSON.parse(readFileSync(join(root, file), "utf8")).packages,
  );
  return Object.entries(wanted).every(([path, { version, optional }]) =>
    installed[path] ? installed[path].version === version && existsSync(join(root, path)) : optional || path === "",
  );
}

/**
 * Standard output belongs to knap's command, which may be printing JSON.
 * @param {string} title
 * @param {string} program
 * @param {string[]} args
 */
function run(title, program, args) {
  const { status, error } = spawnSync(program, args, { cwd: root, stdio: ["ignore", 2, 2] });
  if (error) fail(`Cannot run ${program}. Check that it is installed and on PATH.`);
  if (status !== 0) fail(`${title} failed. Fix the cause above, then run this again.`);
}

/** @param {string} line */
function fail(line) {
  console.error(`knap: ${line}`);
  process.exit(1);
}
