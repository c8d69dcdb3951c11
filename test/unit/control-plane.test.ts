import { spawn } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { startControlPlane } from "../../infra/cli/commands/sandbox/control-plane.ts";
import type { Programs } from "../../infra/cli/commands/sandbox/programs.ts";
import { fakeProgram, isRunning, patiently, scratchDirectory } from "../support/processes.ts";

const answerEverything = `exec "${process.execPath}" -e '
  const read = require("node:fs").readFileSync, port = /--secure-port=(\\d+)/.exec(process.argv.join())[1];
  require("node:https").createServer({ cert: read("tls.crt"), key: read("tls.key") }, (_, response) => response.end())
    .listen(port, "127.0.0.1")' -- "$@"`;
const neverReady = "exec sleep 600";

let scratch: string;
let temporary: string;

beforeEach(() => {
  scratch = scratchDirectory();
  temporary = join(scratch, "with space");
  mkdirSync(temporary);
  vi.stubEnv("TMPDIR", temporary);
});
afterEach(() => void vi.unstubAllEnvs());

function fakePrograms(scripts: Partial<Programs> = {}): Programs {
  const fake = (name: keyof Programs, usual: string) =>
    fakeProgram(join(scratch, name), `echo $$ >>"${scratch}/pids"\n${scripts[name] ?? usual}`);
  return {
    etcd: fake("etcd", `touch etcd:2379; ${neverReady}`),
    "kube-apiserver": fake("kube-apiserver", answerEverything),
    "kube-controller-manager": fake("kube-controller-manager", neverReady),
    kubectl: fake("kubectl", ""),
  };
}

function startedPids(): number[] {
  const file = join(scratch, "pids");
  return existsSync(file) ? readFileSync(file, "utf8").trim().split("\n").map(Number) : [];
}

const leftovers = () => [...startedPids().filter(isRunning), ...readdirSync(temporary)];

test("stop leaves nothing, can be repeated, and is no crash", async () => {
  const controlPlane = await startControlPlane(fakePrograms());
  await Promise.all([controlPlane.stop(), controlPlane.stop()]);
  expect(leftovers()).toEqual([]);
  expect(await Promise.race([controlPlane.crashed, "no crash"])).toBe("no crash");
});

test("a failed start is one line with the end of the log", async () => {
  const programs = fakePrograms({ "kube-apiserver": "printf 'a\\nb\\nc\\n\\nError: unknown flag\\n' >&2; exit 1" });
  await expect(startControlPlane(programs)).rejects.toThrow(
    /^kube-apiserver exited with code 1: b \| c \| Error: unknown flag$/,
  );
  expect(leftovers()).toEqual([]);
});

test("a program that dies while another is starting is the one blamed", async () => {
  const programs = fakePrograms({
    etcd: "touch etcd:2379; until [ -e kube-apiserver.log ]; do sleep 0.01; done; echo 'no space'; exit 2",
    "kube-apiserver": neverReady,
  });
  await expect(startControlPlane(programs)).rejects.toThrow("etcd exited with code 2: no space");
  expect(leftovers()).toEqual([]);
});

test("a port that was lost to a race is replaced", async () => {
  const loseOnce = "[ -e lost ] || { touch lost; echo 'bind: address already in use'; exit 1; }";
  const controlPlane = await startControlPlane(fakePrograms({ "kube-apiserver": `${loseOnce}\n${answerEverything}` }));
  onTestFinished(controlPlane.stop);
  expect(existsSync(join(controlPlane.directory, "lost"))).toBe(true);
  expect(await Promise.race([controlPlane.crashed, "no crash"])).toBe("no crash");
});

test("a later crash is reported", async () => {
  const controlPlane = await startControlPlane(fakePrograms());
  onTestFinished(controlPlane.stop);
  process.kill(Number(startedPids()[0]), "SIGKILL");
  expect(await controlPlane.crashed).toContain("etcd was killed by SIGKILL");
});

test("an aborted start leaves nothing", async () => {
  const controller = new AbortController();
  const start = startControlPlane(fakePrograms({ "kube-apiserver": neverReady }), { signal: controller.signal });
  await expect.poll(startedPids, patiently).toHaveLength(2);
  controller.abort(new Error("interrupted"));
  await expect(start).rejects.toThrow("interrupted");
  expect(leftovers()).toEqual([]);
});

test("a failure in beforeControllers fails the start, before the controller manager runs", async () => {
  const beforeControllers = () => Promise.reject(new Error("bad CRD"));
  await expect(startControlPlane(fakePrograms(), { beforeControllers })).rejects.toThrow("bad CRD");
  expect(startedPids()).toHaveLength(2);
  expect(leftovers()).toEqual([]);
});

test.each(["SIGKILL", "SIGHUP", "SIGINT"] as const)("nothing outlives a process group that gets %s", async (signal) => {
  // From the build, because Node 20 cannot run TypeScript.
  const module = new URL("../../dist/infra/cli/commands/sandbox/control-plane.js", import.meta.url);
  const script = `await (await import("${module}")).startControlPlane(${JSON.stringify(fakePrograms())})`;
  const parent = spawn(process.execPath, ["--input-type=module", "-e", script], { detached: true, stdio: "inherit" });
  onTestFinished(() => void parent.kill("SIGKILL"));
  await expect.poll(startedPids, patiently).toHaveLength(3);
  process.kill(-Number(parent.pid), signal);
  await expect.poll(leftovers, patiently).toEqual([]);
});
