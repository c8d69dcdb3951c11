import { once } from "node:events";
import https from "node:https";
import { json } from "node:stream/consumers";
import { expect, onTestFinished, test, vi } from "vitest";
import { admission } from "../../../functions/admission/function.ts";
import { MemoryCluster } from "../../../infra/fakes/memory/cluster.ts";
import { admissionHandler } from "../../../infra/runtime/admission.ts";
import { serveAdmission } from "../../../infra/runtime/admission-server.ts";
import { standalone } from "../../../shared/config/profile.ts";
import { serve } from "../../support/loopback.ts";
import { recordedLog } from "../../support/recorded-log.ts";
import { reviewOf, service } from "../../support/reviews.ts";

const REVIEW = JSON.stringify(reviewOf(service()));
const LIMIT = 7 * 1024 * 1024;

async function start() {
  const api = new MemoryCluster();
  const handler = vi.fn(admissionHandler(admission, new Map([["main", { api, profile: standalone }]]), recordedLog()));
  const { url, certificate, close } = await serveAdmission(handler, "127.0.0.1", 0);
  const agent = new https.Agent({ ca: certificate, keepAlive: true, maxSockets: 1 });
  onTestFinished(close);
  const post = async (target, body = REVIEW) => {
    const [response] = await once(https.request(target, { method: "POST", agent }).end(body), "response");
    return { status: response.statusCode, body: await json(response) };
  };
  return { url, api, handler, agent, post };
}

test("a review is answered under the secret path, with a certificate for the address", async () => {
  const { url, post } = await start();
  expect(url).toMatch(/^https:\/\/127\.0\.0\.1:\d+\/[0-9a-f]{32}$/);
  expect(await post(`${url}/main/defaulting?timeout=10s`)).toMatchObject({
    status: 200,
    body: { response: { uid: "review-1", allowed: true, patchType: "JSONPatch" } },
  });
});

test("without this server's whole secret, nothing reaches the function", async () => {
  const [{ url, handler, post }, other] = [await start(), await start()];
  const { origin } = new URL(url);
  for (const base of [origin, url.slice(0, -1), `${url}0`, origin + new URL(other.url).pathname]) {
    expect(await post(`${base}/main/validation`)).toEqual({ status: 404, body: { error: "Not found." } });
  }
  expect(handler).not.toHaveBeenCalled();
});

test.each(["/other/validation", "/main/mutation", "/"])("the path %s is told what it should be", async (path) => {
  const { url, post } = await start();
  expect(await post(url + path)).toEqual({
    status: 404,
    body: { error: "The path must be /CLUSTER/defaulting or /CLUSTER/validation." },
  });
});

test.each(["", "{", "{}"])("the body %j is a bad request", async (body) => {
  const { url, post } = await start();
  expect(await post(`${url}/main/validation`, body)).toEqual({
    status: 400,
    body: { error: expect.stringContaining("not an AdmissionReview") },
  });
});

test("a body may reach the limit but not pass it, and the connection still serves afterwards", async () => {
  const { url, post } = await start();
  const statuses = [];
  for (const size of [LIMIT, LIMIT + 1, 3 * LIMIT, 0])
    statuses.push((await post(`${url}/main/validation`, REVIEW.padEnd(size))).status);
  expect(statuses).toEqual([200, 413, 413, 200]);
});

test("a caller that hangs up halfway does no harm", async () => {
  const { url, agent, post } = await start();
  const request = https.request(`${url}/main/validation`, {
    method: "POST",
    agent,
    headers: { expect: "100-continue" },
  });
  await once(request, "continue");
  request.write("{", () => request.destroy());
  await once(request, "error");
  expect((await post(`${url}/main/validation`)).status).toBe(200);
});

test("when the settings cannot be read there is no verdict", async () => {
  const { url, api, post } = await start();
  vi.spyOn(api, "get").mockRejectedValue(new Error("cluster down"));
  expect(await post(`${url}/main/validation`)).toEqual({ status: 503, body: { error: "cluster down" } });
});

test("a handler that fails is a bad gateway", async () => {
  const { url, handler, post } = await start();
  handler.mockRejectedValue(new Error("function down"));
  expect(await post(`${url}/main/validation`)).toEqual({ status: 502, body: { error: "function down" } });
});

test("a port that is taken gets one line with the fix", async () => {
  const { server } = await serve(() => {});
  await expect(serveAdmission(vi.fn(), "127.0.0.1", server.address().port)).rejects.toThrow(
    /^Cannot serve admission: listen EADDRINUSE.*a free port\.$/,
  );
});
