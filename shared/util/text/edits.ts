import leven from "leven";

/** How many slips of the hand lie between two words. Two letters that have changed places are one. */
export function editsBetween(a: string, b: string): number {
  const edits = leven(a, b);
  return edits === 2 && [...a].sort().join("") === [...b].sort().join("") ? 1 : edits;
}
