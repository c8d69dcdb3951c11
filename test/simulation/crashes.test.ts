// Crashes a pass at each point of a scenario in turn, one crash to a run.
import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, test } from "vitest";
import { MINUTE } from "./agenda.ts";
import { SingleCrash } from "./faults.ts";
import { describeFailure, runWith } from "./simulate.ts";
import { World } from "./world.ts";

const deploy = (image = "good") => ({ type: "deploy", image, scaling: "default" });
const collection = { type: "configure", edit: "collect at once" };

// The crash comes in the minute that follows the last action.
test.each([
  ["a new Service", "activator", [deploy("resolved")]],
  ["a new Service", "drop-in", [deploy()]],
  ["an update that collects the old Revision", "no activator", [collection, deploy(), deploy()]],
  ["a bad update", "no activator", [deploy(), deploy("crashes")]],
  ["a tagged split", "activator", [deploy(), { type: "split", revision: 0, percent: 50, tagged: true }]],
  ["a rollback", "no activator", [deploy(), deploy(), { type: "rollback", revision: 0 }]],
  ["going private", "activator", [deploy(), { type: "visibility" }]],
  ["a change of domain", "activator", [deploy(), { type: "configure", edit: "another domain" }]],
  ["a deletion", "activator", [deploy(), { type: "delete" }]],
])("%s (%s) survives a crash at any point", async (_title, setting, actions) => {
  let point = 0;
  for (; ; point++) {
    const [world, crash] = [new World(setting), new SingleCrash(point)];
    const run = await runWith(world, async (user) => {
      for (const action of actions) {
        await world.settle();
        if (action === actions.at(-1)) world.misfortune = crash.misfortune;
        await user.perform({ ...action, service: "app" });
      }
      await world.runFor(MINUTE);
    });
    if (run.violation) expect.fail(describeFailure(`crash point ${point}`, run));
    if (!crash.struck) break;
    await nextTurn();
  }
  expect(point, "the number of crash points").toBeGreaterThan(10);
});
