import { expect, test } from "vitest";
import { PLANTS } from "../simulation/plants.ts";
import { describeFailure, runSeed } from "../simulation/simulate.ts";

const traceOf = async (seed) => (await runSeed(seed)).world.trace.lines();

test("a seed decides the whole run", async () => {
  const [first, other, again] = [await traceOf(1), await traceOf(2), await traceOf(1)];
  expect(again).toEqual(first);
  expect(other).not.toEqual(first);
});

test.each([3, 4, 5, 6])("seed %i is clean", async (seed) => {
  const run = await runSeed(seed);
  expect(run.violation && describeFailure(`seed ${seed}`, run)).toBeUndefined();
});

test("a failure shrinks, and its report is short", async () => {
  const { product } = PLANTS["unchecked-owner"];
  const [whole, shrunk] = [await runSeed(1, { product, shrink: false }), await runSeed(1, { product })];
  expect(shrunk.violation.rule).toBe(whole.violation.rule);
  const lines = describeFailure("seed 1", shrunk).split("\n");
  expect(lines[0]).toMatch(/^seed 1 .*no foreign object is touched: HTTPRoute bystander/);
  expect(lines.filter((line) => line.includes(" user: "))).toHaveLength(1);
  expect(lines.length).toBeLessThan(30);
});
