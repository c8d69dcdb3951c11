import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, test } from "vitest";
import { withinMemory } from "../../../infra/runtime/bulkhead.ts";
import { sweepKey } from "../../../shared/events/keys.ts";

test("large sweeps take turns, and the others do not wait for them", async () => {
  const [started, finish] = [[], []];
  const run = (cluster, { name }) => {
    started.push(`${cluster} ${name}`);
    return new Promise((resolve) => finish.push(resolve));
  };
  const sweep = withinMemory({ name: "sweep", permissions: [], run });
  for (const cluster of ["a", "b", "c"]) void sweep.run(cluster, sweepKey("everything"));
  void sweep.run("c", sweepKey("activator-changed"));
  await nextTurn();
  expect(started).toEqual(["a everything", "b everything", "c activator-changed"]);
  finish[0]();
  await nextTurn();
  expect(started.at(-1)).toBe("c everything");
});
