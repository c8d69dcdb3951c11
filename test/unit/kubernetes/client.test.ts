import { expect, test } from "vitest";
import { Namespace, Pod } from "../../../shared/api/kubernetes.ts";
import { Route } from "../../../shared/api/serving.ts";
import { fakeApiServer, reply } from "../../support/loopback.ts";

const ROUTES = "/apis/serving.knative.dev/v1/namespaces/ns/routes";
const metadata = { namespace: "ns", name: "app", uid: "u1", resourceVersion: "7" };
const answering = (status, body) => fakeApiServer((request, response) => reply(response, status, body ?? request.body));
const lines = (requests) => requests.map(({ method, url }) => `${method} ${url}`);

test("each verb has its method and path, and carries the kubeconfig's token", async () => {
  const { client, requests } = await answering(200, { metadata });
  await client.get(Pod, "ns", "app");
  await client.get(Namespace, "ns", "other");
  await client.create(Route, { metadata });
  await client.update(Route, { metadata });
  await client.update(Route, { metadata }, { dryRun: true });
  await client.updateStatus(Route, { metadata });
  expect(lines(requests)).toEqual([
    "GET /api/v1/namespaces/ns/pods/app",
    "GET /api/v1/namespaces/other",
    `POST ${ROUTES}`,
    `PUT ${ROUTES}/app`,
    `PUT ${ROUTES}/app?dryRun=All`,
    `PUT ${ROUTES}/app/status`,
  ]);
  expect(requests[0].headers.authorization).toBe("Bearer test-token");
  expect(requests[2].body).toEqual({ apiVersion: "serving.knative.dev/v1", kind: "Route", metadata });
});

test("calls in turn share one connection, refusals included", async () => {
  const server = await fakeApiServer(({ url }, response) =>
    url.endsWith("/app")
      ? reply(response, 200, { metadata })
      : reply(response, 404, { reason: "NotFound", details: { name: "x" } }),
  );
  for (const name of ["app", "x", "app", "x", "app"]) await server.client.get(Route, "ns", name);
  expect(server.connections).toBe(1);
});

test("on a connection that the server had closed, a read is sent again but a write is not", async () => {
  const used = new WeakSet();
  const { client, requests } = await fakeApiServer((_request, response) => {
    if (used.has(response.socket)) return response.destroy();
    used.add(response.socket);
    reply(response, 200, { metadata });
  });
  await client.get(Route, "ns", "app");
  expect(await client.get(Route, "ns", "app")).toMatchObject({ metadata });
  await expect(client.create(Route, { metadata })).rejects.toMatchObject({ reason: "Unreachable" });
  expect(requests.map(({ method }) => method)).toEqual(["GET", "GET", "GET", "POST"]);
});

test("unknown fields survive a read and a write, and only managedFields is left out", async () => {
  const stored = {
    apiVersion: "serving.knative.dev/v1",
    kind: "Route",
    metadata: { ...metadata, creationTimestamp: "2026-01-01T00:00:00Z", annotations: { note: "größer ✓" }, later: 1 },
    spec: { traffic: [{ percent: 100, from: "a", default: { deep: [null] } }] },
    extra: true,
  };
  const { client, requests } = await answering(200, {
    ...stored,
    metadata: { ...stored.metadata, managedFields: [{}] },
  });
  await client.update(Route, await client.get(Route, "ns", "app"));
  expect(requests[1].body).toEqual(stored);
});

test.each([
  ["object", { reason: "NotFound", details: { name: "app", kind: "routes" } }],
  ["namespace", { reason: "NotFound", details: { name: "ns", kind: "namespaces" } }],
])("a missing %s reads as absent, and deletes without complaint", async (_name, status) => {
  const { client } = await answering(404, status);
  expect(await client.get(Route, "ns", "app")).toBeUndefined();
  await client.delete(Route, { metadata });
});

test("a name that would change the path is absent without a call", async () => {
  const { client, requests } = await answering(200, { metadata });
  for (const name of ["", "..", "a/status", "%2e"]) expect(await client.get(Route, "ns", name)).toBeUndefined();
  expect(requests).toEqual([]);
});

test("a deletion holds only for the object as it was read", async () => {
  const { client, requests } = await answering(200, { status: "Success" });
  await client.delete(Route, { metadata });
  expect(requests).toMatchObject([
    {
      method: "DELETE",
      url: `${ROUTES}/app`,
      body: { preconditions: { uid: "u1", resourceVersion: "7" }, propagationPolicy: "Background" },
    },
  ]);
});

test("a list follows its pages, and gives each item its kind", async () => {
  const pages = [
    { metadata: { continue: "a+b=" }, items: [{ metadata: { name: "one" } }] },
    { metadata: { continue: "c" }, items: null },
    { metadata: { continue: "" }, items: [{ metadata: { name: "two" } }] },
  ];
  const { client, requests } = await fakeApiServer((_request, response) => reply(response, 200, pages.shift()));
  expect(await client.list(Pod, undefined, { "a/b": "1", c: "2" })).toEqual([
    { apiVersion: "v1", kind: "Pod", metadata: { name: "one" } },
    { apiVersion: "v1", kind: "Pod", metadata: { name: "two" } },
  ]);
  const first = "GET /api/v1/pods?labelSelector=a%2Fb%3D1%2Cc%3D2&limit=100";
  expect(lines(requests)).toEqual([first, `${first}&continue=a%2Bb%3D`, `${first}&continue=c`]);
});

test("a list of metadata asks for no more, and gives the version to watch from", async () => {
  const { client, requests } = await answering(200, { metadata: { resourceVersion: "9" }, items: [{ metadata }] });
  expect(await client.listScope({ kind: Route, namespace: "ns", label: "team" })).toEqual({
    items: [{ metadata }],
    resourceVersion: "9",
  });
  expect(requests[0].url).toBe(`${ROUTES}?labelSelector=team&limit=100`);
  expect(requests[0].headers.accept).toContain("as=PartialObjectMetadataList;");
});

test("a list sends its field selector, and passes over an unreadable object only if asked to", async () => {
  const odd = { metadata: { name: "odd" }, spec: { traffic: "all" } };
  const { client, requests } = await answering(200, { metadata: {}, items: [odd, { metadata }] });
  const passedOver = [];
  const options = { fields: { "metadata.namespace": "ns" }, unreadable: (object) => passedOver.push(object) };
  expect(await client.list(Route, "ns", {}, options)).toMatchObject([{ metadata }]);
  expect(passedOver).toEqual([odd]);
  expect(lines(requests)).toEqual([`GET ${ROUTES}?fieldSelector=metadata.namespace%3Dns&limit=100`]);
  await expect(client.list(Route, "ns")).rejects.toThrow("sent a Route that cannot be read: spec.traffic");
});
