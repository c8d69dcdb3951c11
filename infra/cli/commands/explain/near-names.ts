import { editsBetween } from "../../../../shared/util/text/edits.ts";

const MOST_SUGGESTIONS = 3;

/** The names that `typed` may have been meant for, likeliest first. */
export function nearNames(typed: string, names: string[]): string[] {
  const wanted = typed.toLowerCase();
  const allowed = Math.max(1, Math.floor(wanted.length / 3));
  return names
    .map((name) => ({ name, edits: editsBetween(wanted, name) }))
    .filter(({ name, edits }) => edits <= allowed || name.includes(wanted) || wanted.startsWith(`${name}-`))
    .sort((a, b) => a.edits - b.edits || a.name.localeCompare(b.name))
    .slice(0, MOST_SUGGESTIONS)
    .map(({ name }) => name);
}
