import { expect, test } from "vitest";
import { catalog } from "../../functions/catalog.ts";
import { MemoryCluster } from "../../infra/fakes/memory/cluster.ts";
import { startHost } from "../../infra/hosts/host.ts";
import { standalone } from "../../shared/config/profile.ts";
import { startEmbedded } from "../support/hosts.ts";
import { configMap, KINDS } from "../support/objects.ts";
import { quietLog } from "../support/table.ts";

function parts(failing = "") {
  const steps = [];
  const part = (name) => async () => {
    if (name === failing) throw new Error(`no ${name}`);
    steps.push(`start ${name}`);
    return { stop: async (atOnce) => void steps.push(`${atOnce ? "abort" : "stop"} ${name}`) };
  };
  const options = { queue: part("queue"), admission: part("admission"), activator: part("activator") };
  return { steps, starting: startHost({ clusters: new Map(), functions: {}, log: quietLog, ...options }) };
}

test("the activator starts first and stops last, and a second stop does nothing", async () => {
  const { steps, starting } = parts();
  const { stop } = await starting;
  await stop();
  await stop();
  expect(steps.join(", ")).toBe(
    "start activator, start admission, start queue, stop queue, stop admission, stop activator",
  );
});

test("a start that fails stops what it had started, without a drain", async () => {
  const { steps, starting } = parts("queue");
  await expect(starting).rejects.toThrow("no queue");
  expect(steps.slice(2)).toEqual(["abort admission", "abort activator"]);
});

test("settings that changed while no host ran are in force for the first pass", async () => {
  const [api, seen] = [new MemoryCluster(), []];
  const run = async (pass) => void seen.push((await pass.settings()).gc.minInactive);
  const functions = { config: catalog.functions.config, route: { name: "route", permissions: [], run } };
  const start = () => startEmbedded({ cluster: "main", api, profile: standalone, functions, log: quietLog });
  const gc = await api.create(KINDS.ConfigMap, configMap("config-gc", { "min-non-active-revisions": "1" }));
  const first = await start();
  await first.queue.idle();
  await first.stop();

  await api.update(KINDS.ConfigMap, { ...gc, data: { "min-non-active-revisions": "2" } });
  await api.create(KINDS.Route, { metadata: { namespace: "shop", name: "app" } });
  const second = await start();
  await second.queue.idle();
  await second.stop();
  expect(seen).toEqual([2]);
});
