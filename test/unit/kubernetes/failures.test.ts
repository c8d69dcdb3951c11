import { once } from "node:events";
import { expect, onTestFinished, test, vi } from "vitest";
import { HTTPRoute } from "../../../shared/api/gateway.ts";
import { Route } from "../../../shared/api/serving.ts";
import { clientFor, fakeApiServer, reply, serve } from "../../support/loopback.ts";

const route = { metadata: { namespace: "ns", name: "app" } };
const ADVICE = "Check that the cluster is up and that the kubeconfig is the right one.";
const failureOf = (promise) =>
  promise.then(
    () => expect.unreachable(),
    (error) => error,
  );

test.each([
  [
    401,
    {},
    "Unauthorized",
    "The API server does not accept the kubeconfig's credentials. Log in again, or renew them.",
  ],
  [
    403,
    { reason: "Forbidden", message: 'User "u" cannot create routes' },
    "Forbidden",
    'User "u" cannot create routes. Grant that permission; `knap install`, or Terraform, makes roles with all that knap needs.',
  ],
  [403, { reason: "Forbidden", message: "exceeded quota" }, "Forbidden", "exceeded quota"],
  [
    403,
    { message: "it is\nbeing deleted", details: { causes: [{ reason: "NamespaceTerminating" }] } },
    "NamespaceTerminating",
    "it is being deleted",
  ],
  [
    404,
    { message: 'namespaces "ns" not found', details: { name: "ns", kind: "namespaces" } },
    "NamespaceMissing",
    'namespaces "ns" not found. Create it first.',
  ],
  [
    404,
    "404 page not found",
    "ResourceMissing",
    "The cluster does not serve routes.serving.knative.dev. Run `knap install`.",
  ],
  [409, { reason: "AlreadyExists", message: "exists" }, "AlreadyExists", "exists"],
  [422, { reason: "Invalid", message: "bad:\n  spec.a\n  spec.b\n" }, "Invalid", "bad: spec.a spec.b"],
  [
    504,
    { reason: "Timeout", message: "too large", details: { causes: [{ reason: "ResourceVersionTooLarge" }] } },
    "ResourceVersionTooLarge",
    "too large",
  ],
  [502, "<html>", "", "HTTP 502"],
])("the answer %d %j becomes one line", async (code, body, reason, message) => {
  const { client } = await fakeApiServer((_request, response) => reply(response, code, body));
  expect(await failureOf(client.create(Route, route))).toMatchObject({ code, reason, message });
});

test("a missing CRD is not taken for a missing object", async () => {
  const { client } = await fakeApiServer((_request, response) => response.writeHead(404).end("404 page not found"));
  await expect(client.get(HTTPRoute, "ns", "app")).rejects.toThrow(
    "The cluster does not serve httproutes.gateway.networking.k8s.io. Install the Gateway API CRDs.",
  );
});

test("a web page is not taken for a missing object", async () => {
  const { client, url } = await fakeApiServer((_request, response) => response.end("<html>Log in</html>"));
  await expect(client.get(Route, "ns", "app")).rejects.toThrow(
    `Cannot reach the API server at ${url}: what answered there did not send JSON. ${ADVICE}`,
  );
});

test("JSON of the wrong shape is named in one line", async () => {
  const { client } = await fakeApiServer((_request, response) => reply(response, 200, { metadata: { name: 1 } }));
  await expect(client.get(Route, "ns", "app")).rejects.toThrow(
    /^The API server sent a Route that cannot be read: metadata\.name: .*$/,
  );
  await expect(client.list(Route, "ns")).rejects.toThrow(/^The API server sent a list that cannot be read: items: .*$/);
});

test("a server that is down is named, with the cause", async () => {
  const { client, server, url } = await fakeApiServer(() => {});
  await once(server.close(), "close");
  expect(await failureOf(client.get(Route, "ns", "app"))).toMatchObject({
    code: 0,
    message: `Cannot reach the API server at ${url}: connect ECONNREFUSED ${new URL(url).host}. ${ADVICE}`,
  });
});

test("a certificate that the kubeconfig does not vouch for gets no token", async () => {
  const { url, requests } = await fakeApiServer(() => {});
  await expect(clientFor({ server: url }).get(Route, "ns", "app")).rejects.toThrow(
    /^Cannot reach .*self.signed certificate.*$/,
  );
  expect(requests).toEqual([]);
});

test("a server that does not speak TLS gets one line too", async () => {
  const { url } = await serve(() => {});
  await expect(clientFor({ server: url.replace("http", "https") }).get(Route, "ns", "app")).rejects.toThrow(
    /^Cannot reach .*$/,
  );
});

test("an answer that is cut short is a failure", async () => {
  const { client } = await fakeApiServer((_request, response) =>
    response.write('{"metadata":', () => response.destroy()),
  );
  expect(await failureOf(client.get(Route, "ns", "app"))).toMatchObject({ code: 0, reason: "Unreachable" });
});

test("a call that gets no answer ends at its deadline", async () => {
  const deadline = new AbortController();
  const timeout = vi.spyOn(AbortSignal, "timeout").mockReturnValue(deadline.signal);
  onTestFinished(() => timeout.mockRestore());
  const { client } = await fakeApiServer(() => deadline.abort());
  await expect(client.get(Route, "ns", "app")).rejects.toThrow("no answer within 20 s");
});

test("credentials that cannot be read are named", async () => {
  const { client } = await fakeApiServer(() => {}, { "client-certificate": `${import.meta.dirname}/absent.crt` });
  await expect(client.get(Route, "ns", "app")).rejects.toThrow(
    /^Cannot get credentials from the kubeconfig: ENOENT.*absent\.crt'$/,
  );
});
