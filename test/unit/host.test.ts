import { expect, test } from "vitest";
import { startHost } from "../../infra/hosts/host.ts";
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
