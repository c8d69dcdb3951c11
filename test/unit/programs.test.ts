import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { controlPlanePrograms, findPrograms, type Programs } from "../../infra/cli/commands/sandbox/programs.ts";
import { fakeProgram, isRunning, patiently, scratchDirectory } from "../support/processes.ts";

const { names } = controlPlanePrograms;
const quietly = () => {};
const install = (programs: readonly string[]) =>
  `mkdir -p "$4/bin"; for name in ${programs.join(" ")}; do cp "$0" "$4/bin/$name"; done`;
let home: string;
let bin: string;
let cache: string;

beforeEach(() => {
  home = scratchDirectory();
  bin = join(home, "bin");
  cache = join(home, "cache");
  vi.stubEnv("PATH", bin);
  vi.stubEnv("HOME", home);
  vi.stubEnv("KNAP_CACHE_DIR", cache);
});
afterEach(() => void vi.unstubAllEnvs());

function fakeInstaller(script: string, name = "micromamba"): void {
  fakeProgram(join(bin, name), `echo "$$ $*" >>"$HOME/calls"\n${script}`);
}

function calls(): string[] {
  return existsSync(join(home, "calls")) ? readFileSync(join(home, "calls"), "utf8").trim().split("\n") : [];
}

async function found(): Promise<Programs> {
  const search = await findPrograms(quietly);
  if (!search.found) throw new Error(search.why);
  return search.programs;
}

test("PATH wins when it has every program", async () => {
  for (const name of names) fakeProgram(join(bin, name), "");
  fakeInstaller(install(names));
  expect((await found()).etcd).toBe(join(bin, "etcd"));
  expect(calls()).toEqual([]);
});

test("without an installer it names what is missing and how to get it", async () => {
  fakeProgram(join(bin, "kubectl"), "");
  expect(await findPrograms(quietly)).toEqual({
    found: false,
    why: expect.stringContaining("no etcd, kube-apiserver, kube-controller-manager, and no micromamba"),
    howToGet: expect.stringContaining("Install micromamba"),
  });
});

test.each(["micromamba", "mamba", "conda"])("%s installs once, from conda-forge only", async (installer) => {
  fakeProgram(join(bin, "kubectl"), "");
  fakeInstaller(install(names), installer);
  const programs = await found();
  expect(programs.kubectl).toContain(cache);
  expect(await found()).toEqual(programs);
  expect(calls()).toEqual([
    expect.stringContaining("--override-channels --channel conda-forge kubernetes-server=1.34"),
  ]);
  expect(readdirSync(cache)).toHaveLength(1);
});

test("the cache defaults to XDG_CACHE_HOME, then to ~/.cache", async () => {
  fakeInstaller(install(names));
  vi.stubEnv("KNAP_CACHE_DIR", "");
  vi.stubEnv("XDG_CACHE_HOME", join(home, "xdg"));
  expect((await found()).etcd).toContain(join(home, "xdg", "knap"));
  vi.stubEnv("XDG_CACHE_HOME", "");
  expect((await found()).etcd).toContain(join(home, ".cache", "knap"));
});

test.each([
  ["fails at the last moment", `${install(names)}; echo "disk full"; exit 1`, "exited with code 1: disk full"],
  ["is killed", `${install(names)}; kill -9 $$`, "was killed by SIGKILL"],
  ["leaves a program out", install(names.slice(1)), "the packages lack etcd"],
])("an installer that %s leaves nothing in the cache", async (_, script, cause) => {
  fakeInstaller(script);
  expect(await findPrograms(quietly)).toMatchObject({ found: false, why: expect.stringContaining(cause) });
  expect(readdirSync(cache)).toEqual([]);
});

test("a hung download is ended, however much it logs", async () => {
  fakeInstaller("while :; do echo retrying; sleep 0.01; done");
  const search = await findPrograms(quietly, { progressMs: 10, stallMs: 100 });
  expect(search).toMatchObject({ found: false, why: expect.stringContaining("made no progress") });
  expect(readdirSync(cache)).toEqual([]);
});

test("it reports progress until it is aborted, which ends the installer", async () => {
  fakeInstaller("sleep 600");
  const lines: string[] = [];
  const controller = new AbortController();
  const search = findPrograms((line) => lines.push(line), { progressMs: 10, signal: controller.signal });
  await expect.poll(() => lines.length > 2 && calls().length === 1, patiently).toBe(true);
  controller.abort(new Error("interrupted"));
  await expect(search).rejects.toThrow("interrupted");
  expect(lines.at(-1)).toContain("Still installing");
  expect(isRunning(Number.parseInt(calls().join(), 10))).toBe(false);
  expect(readdirSync(cache)).toEqual([]);
});

test("two installs at once both get the one copy", async () => {
  fakeInstaller(`until [ $(wc -l <"$HOME/calls") -eq 2 ]; do sleep 0.01; done; ${install(names)}`);
  const [first, second] = await Promise.all([found(), found()]);
  expect(first).toEqual(second);
  expect(readdirSync(cache)).toHaveLength(1);
});

test("a damaged cache is replaced, and an abandoned install removed", async () => {
  fakeInstaller(install(names));
  const { etcd } = await found();
  rmSync(etcd);
  const abandoned = join(cache, ".installing-0");
  mkdirSync(abandoned);
  utimesSync(abandoned, 0, 0);
  expect((await found()).etcd).toBe(etcd);
  expect(readdirSync(cache)).toHaveLength(1);
});
