import { expect, test } from "vitest";
import { describeFailure, runWith } from "./simulate.ts";
import { World } from "./world.ts";

test("a clean run can be had for two Revisions in use with one template", async () => {
  const world = new World("no activator");
  const run = await runWith(world, async (user) => {
    for (const action of [
      { type: "deploy", image: "good", scaling: "default" },
      { type: "split", revision: 0, percent: 50 },
      { type: "edit by hand", edit: "Configuration's image", index: 0 },
    ]) {
      await user.perform({ ...action, service: "app" });
      await world.settle();
    }
  });
  expect(run.violation && describeFailure("the scenario", run)).toBeUndefined();
});
