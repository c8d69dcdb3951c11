import { execFile } from "node:child_process";
import { appendFileSync, cpSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { beforeEach, expect, test } from "vitest";
import { fakeProgram, scratchDirectory } from "../support/processes.ts";

const fakeNpm = `
echo "npm $*" >>calls
[ ! -e npm-fails ] || { echo "no network"; exit 1; }
mkdir -p node_modules/typescript/bin
cp fake-tsc node_modules/typescript/bin/tsc
grep -v other-platform package-lock.json >node_modules/.package-lock.json
[ ! -e runs-prepare ] || "${process.execPath}" infra/checkout/npm-prepare.js
echo "added 1 package"`;

const fakeTsc = `
const fs = require("node:fs");
fs.appendFileSync("calls", "tsc\\n");
fs.mkdirSync("dist/infra/cli", { recursive: true });
for (const name of fs.readdirSync("infra/cli")) fs.copyFileSync("infra/cli/" + name, "dist/infra/cli/" + name.replace(".ts", ".js"));
if (fs.existsSync("tsc-fails")) { console.log("error TS1005"); process.exit(2); }`;

const lockFile = (version: string) => `{"packages": {
  "": {},
  "node_modules/other-platform": {"version": "1.0.0", "optional": true},
  "node_modules/typescript": {"version": "${version}"}
}}`;

let root: string;

beforeEach(() => {
  root = scratchDirectory();
  cpSync(new URL("../../infra/checkout", import.meta.url), join(root, "infra/checkout"), { recursive: true });
  fakeProgram(join(root, "bin/npm"), fakeNpm);
  write("fake-tsc", fakeTsc);
  write("package.json", '{"type": "module"}');
  write("package-lock.json", lockFile("1.0.0"));
  write("tsconfig.json", "{}");
  write("infra/cli/main.ts", "console.log(JSON.stringify([process.cwd(), ...process.argv.slice(2)]));");
});

function write(path: string, content = ""): void {
  mkdirSync(dirname(join(root, path)), { recursive: true });
  writeFileSync(join(root, path), content);
}

function node(args: string[], env: Record<string, string> = {}, cwd = root) {
  return new Promise<{ failed: boolean; stdout: string; stderr: string }>((resolve) => {
    execFile(process.execPath, args, { cwd, env: { PATH: join(root, "bin"), ...env } }, (error, stdout, stderr) =>
      resolve({ failed: error !== null, stdout, stderr }),
    );
  });
}

const build = () => node(["infra/checkout/build.js"]);

/** The programs that have run since the last call. */
function takeCalls(): string[] {
  const calls = existsSync(join(root, "calls")) ? readFileSync(join(root, "calls"), "utf8") : "";
  write("calls");
  return calls.match(/^\w+/gm) ?? [];
}

test("a fresh clone is installed once and built, with nothing on standard output", async () => {
  expect(await build()).toMatchObject({ failed: false, stdout: "", stderr: expect.stringContaining("installing") });
  expect(readFileSync(join(root, "calls"), "utf8")).toMatch(/^npm ci .*--include=dev/);
  expect(takeCalls()).toEqual(["npm", "tsc"]);
  expect(await build()).toEqual({ failed: false, stdout: "", stderr: "" });
  expect(takeCalls()).toEqual(["tsc"]);
});

test.each<[string, () => void, string[]]>([
  ["a source is edited", () => appendFileSync(join(root, "infra/cli/main.ts"), "\n"), ["tsc"]],
  ["a package is removed", () => rmSync(join(root, "node_modules/typescript"), { recursive: true }), ["npm", "tsc"]],
  [
    "dev dependencies were left out",
    () => write("node_modules/.package-lock.json", '{"packages": {}}'),
    ["npm", "tsc"],
  ],
  ["the lock file changes", () => write("package-lock.json", lockFile("2.0.0")), ["npm", "tsc"]],
])("when %s it does just what is needed", async (_, change, expected) => {
  await build();
  takeCalls();
  change();
  await build();
  expect(takeCalls()).toEqual(expected);
});

test("npm's prepare script does not repeat the install that started it", async () => {
  write("runs-prepare");
  expect((await node(["infra/checkout/npm-prepare.js"])).failed).toBe(false);
  expect(takeCalls()).toEqual(["npm", "tsc", "tsc"]);
});

test("npm's prepare script builds with the dependencies that npm has installed", async () => {
  await build();
  takeCalls();
  write("package-lock.json", lockFile("2.0.0"));
  await node(["infra/checkout/npm-prepare.js"]);
  expect(takeCalls()).toEqual(["tsc"]);
});

test("a global install from git, which npm would break, is told the way round", async () => {
  const env = { _PACOTE_NO_PREPARE_: "git+file:///knap", npm_config_global: "true" };
  const outcome = await node(["infra/checkout/npm-prepare.js"], env);
  expect(outcome).toMatchObject({ failed: true, stderr: expect.stringContaining("npm pack") });
  expect(takeCalls()).toEqual([]);
});

test("a removed source is not packed", async () => {
  write("infra/cli/old.ts");
  await build();
  expect(existsSync(join(root, "dist/infra/cli/old.js"))).toBe(true);
  rmSync(join(root, "infra/cli/old.ts"));
  await node(["infra/checkout/npm-prepare.js"]);
  expect(existsSync(join(root, "dist/infra/cli/old.js"))).toBe(false);
});

test.each([
  ["npm", "no network\nknap: `npm ci` failed"],
  ["tsc", "error TS1005\nknap: The build failed"],
])("a failure of %s is shown, and tried again next time", async (program, message) => {
  write(`${program}-fails`);
  expect(await build()).toEqual({ failed: true, stdout: "", stderr: expect.stringContaining(message) });
  takeCalls();
  rmSync(join(root, `${program}-fails`));
  expect((await build()).failed).toBe(false);
  expect(takeCalls()).toContain(program);
});

test("an old Node gets one line", async () => {
  write("old.cjs", 'Object.defineProperty(process.versions, "node", { value: "20.18.3" });');
  const { failed, stderr } = await node(["--require", "./old.cjs", "infra/checkout/knap.js"]);
  expect(failed).toBe(true);
  expect(stderr).toMatch(/^knap: Node 20.19 or later is needed, and this is 20.18.3.*\n$/);
});

test("the CLI gets its arguments, in the directory where the user ran npm", async () => {
  const knap = [join(root, "infra/checkout/knap.js"), "-f", "app.yaml"];
  const [typedIn, elsewhere] = [join(root, "infra"), join(root, "bin")];
  expect(JSON.parse((await node(knap, { INIT_CWD: typedIn })).stdout)).toEqual([typedIn, "-f", "app.yaml"]);
  expect(JSON.parse((await node(knap, { INIT_CWD: typedIn }, elsewhere)).stdout)[0]).toBe(elsewhere);
});
