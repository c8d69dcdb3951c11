import { afterEach, expect, test, vi } from "vitest";
import { clustersOf } from "../../../infra/cloud/deployment.ts";
import { GoogleApi } from "../../../infra/google/api.ts";
import { storeSecret } from "../../../infra/google/secrets.ts";
import { gkeKubeconfig } from "../../../infra/kubernetes/kubeconfig.ts";
import { Service } from "../../../shared/api/serving.ts";

afterEach(() => void vi.unstubAllGlobals());

/** Replaces fetch, so that nothing leaves the process. */
function googleAnswering(answers, environment = {}) {
  const fetch = vi.fn(async (_url, _request) => {
    const [status, body = {}] = answers.shift();
    return Response.json(body, { status });
  });
  vi.stubGlobal("fetch", fetch);
  return { fetch, google: new GoogleApi("demo", { GOOGLE_OAUTH_ACCESS_TOKEN: "token", ...environment }) };
}

const secret = (text) => [200, { payload: { data: Buffer.from(text).toString("base64") } }];

test("Google gets the token, and an emulator does not", async () => {
  const { google, fetch } = googleAnswering([[200], [200]], { PUBSUB_EMULATOR_HOST: "127.0.0.1:1" });
  await google.call("cloudtasks", "a", {});
  await google.call("pubsub", "b", {});
  expect(fetch.mock.calls.map(([url, { headers }]) => [url, headers.authorization])).toEqual([
    ["https://cloudtasks.googleapis.com/v2/a", "Bearer token"],
    ["http://127.0.0.1:1/v1/b", undefined],
  ]);
});

test("a passing failure is tried again, and a refusal is not", async () => {
  const { google, fetch } = googleAnswering([
    [503],
    [429],
    [200, { done: true }],
    [403, { error: { message: "denied" } }],
  ]);
  expect(await google.call("pubsub", "t", {})).toEqual({ done: true });
  await expect(google.call("pubsub", "t", {})).rejects.toThrow("pubsub answered 403 for t: denied");
  expect(fetch).toHaveBeenCalledTimes(4);
});

test.each([
  ["no version", [404], ["GET", "POST"]],
  ["another text", secret("old"), ["GET", "POST"]],
  ["the same text", secret("new"), ["GET"]],
])("storing in a secret with %s", async (_name, latest, methods) => {
  const { google, fetch } = googleAnswering([latest, [200]]);
  await storeSecret(google, "secrets/s", "new");
  expect(fetch.mock.calls.map(([, { method }]) => method)).toEqual(methods);
});

test("GKE is asked with a fresh token, and trusted by the public roots", async () => {
  const tokens = ["first", "second"];
  const config = gkeKubeconfig("gke-1.example.gke.goog", async () => tokens.shift());
  const [first, second] = [await config.requestOptions(), await config.requestOptions()];
  expect(config.cluster.server).toBe("https://gke-1.example.gke.goog");
  expect([first.headers, second.headers]).toEqual([
    { Authorization: "Bearer first" },
    { Authorization: "Bearer second" },
  ]);
  expect([first.ca, first.rejectUnauthorized]).toEqual([undefined, undefined]);
});

test("a kubeconfig secret is read on first use, again while it is unusable, and never quoted", async () => {
  const { google, fetch } = googleAnswering([[404, { error: { message: "no version" } }], secret("token: [hunter2")]);
  const registry = { kubeconfig_secret: "secrets/{cluster}_route", clusters: { east: { profile: "standalone" } } };
  const { api } = clustersOf(registry, google).get("east");
  expect(fetch).not.toHaveBeenCalled();
  await expect(api.get(Service, "ns", "app")).rejects.toThrow("secrets/east_route/versions/latest:access: no version");
  await expect(api.get(Service, "ns", "app")).rejects.toThrow(/: it is not valid YAML$/);
});
