import fc from "fast-check";
import { expect, test } from "vitest";
import { hunks } from "../../../infra/cli/shadow/unified-diff.ts";

test("changes far apart get a hunk each, with three lines of context", () => {
  expect(hunks([..."abcdefghijk"], [..."Abcdefghijkl"]).join("|")).toBe(
    "@@ -1,4 +1,4 @@|-a|+A| b| c| d|@@ -9,3 +9,4 @@| i| j| k|+l",
  );
});

test("a side that is empty starts at line 0", () => {
  expect(hunks([], ["a"])).toEqual(["@@ -0,0 +1,1 @@", "+a"]);
  expect(hunks(["a"], [])).toEqual(["@@ -1,1 +0,0 @@", "-a"]);
});

test("the hunks turn one side into the other", () => {
  const lines = fc.array(fc.constantFrom("a", "a", "a", "b", ""), { maxLength: 40, size: "max" });
  const property = fc.property(lines, lines, (before, after) => {
    const patched = [...before];
    let at = 0;
    for (const line of hunks(before, after)) {
      if (line[0] === "@") at = Math.max(Number(/\+(\d+)/.exec(line)[1]) - 1, 0);
      else if (line[0] === "+") patched.splice(at++, 0, line.slice(1));
      else expect(line[0] === "-" ? patched.splice(at, 1)[0] : patched[at++]).toBe(line.slice(1));
    }
    expect(patched).toEqual(after);
  });
  fc.assert(property, { seed: 1 });
});
