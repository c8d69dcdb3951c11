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

/** Swapping two neighbours counts as one edit. */
function editsBetween(a: string, b: string): number {
  const rows: number[][] = [];
  const at = (i: number, j: number): number =>
    i === 0 || j === 0 ? i + j : (rows[i]?.[j] ?? Number.POSITIVE_INFINITY);
  for (let i = 1; i <= a.length; i++) {
    const row: number[] = [];
    rows[i] = row;
    for (let j = 1; j <= b.length; j++) {
      const swapped = i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1];
      const replacing = at(i - 1, j - 1) + Number(a[i - 1] !== b[j - 1]);
      row[j] = Math.min(at(i - 1, j) + 1, at(i, j - 1) + 1, replacing, swapped ? at(i - 2, j - 2) + 1 : replacing);
    }
  }
  return at(a.length, b.length);
}
