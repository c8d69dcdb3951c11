import { structuredPatch } from "diff";

/** Past so many edits a diff takes long, and says no more than that all was replaced. */
const MOST_EDITS = 5000;

/** The hunks that turn one list of lines into the other, as `diff -u` prints them. */
export function hunks(before: string[], after: string[]): string[] {
  const text = (lines: string[]): string => lines.map((line) => `${line}\n`).join("");
  const patch = structuredPatch("", "", text(before), text(after), "", "", { context: 3, maxEditLength: MOST_EDITS });
  const replaced = { oldStart: 1, oldLines: before.length, newStart: 1, newLines: after.length };
  const lines = () => [...before.map((line) => `-${line}`), ...after.map((line) => `+${line}`)];
  const span = (start: number, length: number): string => `${length > 0 ? start : start - 1},${length}`;
  return (patch?.hunks ?? [{ ...replaced, lines: lines() }]).flatMap((hunk) => [
    `@@ -${span(hunk.oldStart, hunk.oldLines)} +${span(hunk.newStart, hunk.newLines)} @@`,
    ...hunk.lines,
  ]);
}
