import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, test } from "vitest";
import { PLANTS } from "./plants.ts";
import { runSeed } from "./simulate.ts";

// These seeds are clean without a plant, so any violation is the plant's.
test.each(Object.keys(PLANTS))("the planted bug %s is caught within 500 seeds", async (name) => {
  for (let seed = 1; seed <= 500; seed++) {
    if ((await runSeed(seed, { product: PLANTS[name], shrink: false })).violation) return;
    await nextTurn();
  }
  expect.fail("every seed was clean");
});
