import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { loadKubeconfig } from "../../../infra/kubernetes/kubeconfig.ts";
import { UserError } from "../../../shared/util/errors.ts";

let home = "";

beforeEach(() => {
  home = mkdtempSync(join(tmpdir(), "knap-kubeconfig-"));
  vi.stubEnv("HOME", home);
  vi.stubEnv("KUBECONFIG", "");
  vi.stubEnv("KUBERNETES_SERVICE_HOST", "");
});

afterEach(() => {
  vi.unstubAllEnvs();
  rmSync(home, { recursive: true });
});

function file(name, content) {
  const path = join(home, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
  return path;
}

const config = (name, server = `https://${name}.example`) => `current-context: ${name}
clusters:
- name: ${name}
  cluster:
    server: ${server}
    certificate-authority: ca.crt
contexts:
- name: ${name}
  context: {cluster: ${name}, user: ${name}}
users:
- name: ${name}
  user:
    token: token-${name}
`;

const serverOf = (options) => loadKubeconfig(options).cluster.server;
const listing = (...paths) => vi.stubEnv("KUBECONFIG", paths.join(delimiter));

test("the given file comes before KUBECONFIG, and that before the home directory's", () => {
  file(".kube/config", config("home"));
  expect(serverOf()).toBe("https://home.example");
  listing(file("listed", config("listed")));
  expect(serverOf()).toBe("https://listed.example");
  expect(serverOf({ kubeconfig: file("given", config("given")) })).toBe("https://given.example");
});

test("listed files are merged, and the first to use a name wins", () => {
  listing(file("1", config("a")), file("2", config("a", "https://second.example")), file("3", config("b")));
  expect(serverOf()).toBe("https://a.example");
  expect(serverOf({ context: "b" })).toBe("https://b.example");
});

test("listed files that are missing or empty are passed over", () => {
  listing(join(home, "absent"), "", file("empty", ""), file("comment", "  # nothing yet\n"), file("real", config("a")));
  expect(serverOf()).toBe("https://a.example");
});

test("a relative path in a file starts from that file", () => {
  listing(file("one/config", config("a")), file("two/config", config("b")));
  expect(loadKubeconfig({ context: "b" }).cluster["certificate-authority"]).toBe(join(home, "two", "ca.crt"));
});

test.each([
  ["a byte order mark", `\uFEFF${config("a")}`],
  ["CRLF", config("a").replaceAll("\n", "\r\n")],
  ["UTF-16", Buffer.from(`\uFEFF${config("a")}`, "utf16le")],
])("a file with %s is read", (_name, content) => {
  const loaded = loadKubeconfig({ kubeconfig: file("config", content) });
  expect([loaded.cluster.server, loaded.user.token]).toEqual(["https://a.example", "token-a"]);
});

test("without any file it says where it looked", () => {
  expect(() => loadKubeconfig()).toThrow(
    `There is no kubeconfig at ${join(home, ".kube", "config")}. Set KUBECONFIG, or pass --kubeconfig.`,
  );
});

test("a file that was asked for and is missing is not replaced by another", () => {
  file(".kube/config", config("home"));
  expect(() => loadKubeconfig({ kubeconfig: join(home, "absent") })).toThrow(
    `There is no kubeconfig at ${join(home, "absent")}.`,
  );
});

test.each([
  ["broken YAML", "users: [\n  token: hunter2: x\n"],
  ["a cluster without a server", "clusters: [{name: a, cluster: {}}]"],
  ["binary data", Buffer.from([0, 1, 2, 255])],
])("a file with %s gets one line, which does not quote it", (_name, content) => {
  const load = () => loadKubeconfig({ kubeconfig: file("config", content) });
  expect(load).toThrow(UserError);
  expect(load).toThrow(/^(?!.*hunter2).*config is not a usable kubeconfig: .*\. Repair it, or pass --kubeconfig\.$/);
});

test("a directory is not a kubeconfig", () => {
  expect(() => loadKubeconfig({ kubeconfig: home })).toThrow(`${home} is not a usable kubeconfig: EISDIR`);
});

test("a wrong or missing context gets the list of those that exist", () => {
  listing(file("config", config("a").replace("current-context: a", "")));
  expect(() => loadKubeconfig()).toThrow("The kubeconfig has no current context. Pass --context with one of: a.");
  expect(() => loadKubeconfig({ context: "b" })).toThrow(
    'The kubeconfig has no cluster for the context "b". Pass --context with one of: a.',
  );
});

test("a client certificate comes from a file beside the kubeconfig, or from the kubeconfig itself", async () => {
  file("ca.crt", "authority");
  file("me.crt", "certificate");
  const user = `client-certificate: me.crt\n    client-key-data: ${btoa("key")}\n    as: someone`;
  const login = loadKubeconfig({ kubeconfig: file("config", config("a").replace("token: token-a", user)) });
  const { ca, cert, key, headers } = await login.requestOptions();
  expect([ca, cert, key].map(String)).toEqual(["authority", "certificate", "key"]);
  expect(headers).toEqual({ "Impersonate-User": "someone" });
});

test("a credential plugin is run", async () => {
  file("ca.crt", "authority");
  const answer = JSON.stringify({ kind: "ExecCredential", status: { token: "from-plugin" } });
  const exec = JSON.stringify({ command: process.execPath, args: ["-p", JSON.stringify(answer)] });
  const login = loadKubeconfig({ kubeconfig: file("config", config("a").replace("token: token-a", `exec: ${exec}`)) });
  expect(await login.requestOptions()).toMatchObject({ headers: { Authorization: "Bearer from-plugin" } });
});

function loginAs(user) {
  file("ca.crt", "authority");
  return loadKubeconfig({ kubeconfig: file("config", config("a").replace("token: token-a", JSON.stringify(user))) });
}

test("a tokenFile is found beside the kubeconfig, comes before a token, and is read again", async () => {
  const login = loginAs({ token: "stale", tokenFile: "token" });
  for (const token of ["first", "second"]) {
    file("token", `${token}\n`);
    expect((await login.requestOptions()).headers).toEqual({ Authorization: `Bearer ${token}` });
  }
});

test.each([{ token: "t" }, { username: "me", password: "p" }])("%j impersonates in full", async (credentials) => {
  const identity = { as: "ann", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": { "x.test/scope": ["c"] } };
  expect((await loginAs({ ...credentials, ...identity }).requestOptions()).headers).toMatchObject({
    "Impersonate-User": "ann",
    "Impersonate-Uid": "7",
    "Impersonate-Group": ["a", "b"],
    "Impersonate-Extra-x.test%2Fscope": ["c"],
  });
});

test.each([
  ["user: knap does not know as-group", { "as-group": ["a"] }],
  ["user.as: is required", { "as-groups": ["a"] }],
  ["user.auth-provider.name", { "auth-provider": { name: "openstack" } }],
  ["user.exec.interactiveMode", { exec: { command: "login", interactiveMode: "Always" } }],
])("what cannot be honoured is refused by name: %s", (cause, user) => {
  expect(() => loginAs(user)).toThrow(`is not a usable kubeconfig: ${cause}`);
});

test("an unknown field of a cluster is refused only if that cluster is used", () => {
  listing(file("1", config("a")), file("2", config("b").replace("certificate-authority", "proxy")));
  expect(serverOf()).toBe("https://a.example");
  expect(() => serverOf({ context: "b" })).toThrow("cluster: knap does not know proxy");
});

test("a plugin is found beside the kubeconfig, and is told of the cluster if it asks", async () => {
  const script = "JSON.stringify({status: {token: process.env.KUBERNETES_EXEC_INFO}})";
  symlinkSync(process.execPath, join(home, "plugin"));
  const apiVersion = "client.authentication.k8s.io/v1";
  const exec = { apiVersion, command: "./plugin", args: ["-p", script], env: null, provideClusterInfo: true };
  const { headers } = await loginAs({ exec }).requestOptions();
  const cluster = { server: "https://a.example", "certificate-authority-data": btoa("authority") };
  expect(JSON.parse(headers.Authorization.slice("Bearer ".length))).toMatchObject({ apiVersion, spec: { cluster } });
});

test("a plugin that is missing gives its hint", async () => {
  const login = loginAs({ exec: { command: "./absent", installHint: "Ask the\nplatform team." } });
  await expect(login.requestOptions()).rejects.toThrow("ENOENT. Ask the platform team.");
});
