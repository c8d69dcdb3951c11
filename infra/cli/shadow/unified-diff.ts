const CONTEXT = 3;
/** The table of common lines has this many cells at most. Past that, all between the common ends counts as replaced. */
const MOST_CELLS = 25_000_000;

/** The hunks that turn one list of lines into the other, as `diff -u` prints them. */
export function hunks(before: string[], after: string[]): string[] {
  const lines = marked(before, after);
  const ranges: { start: number; end: number }[] = [];
  for (const [index, line] of lines.entries()) {
    if (line.startsWith(" ")) continue;
    const [start, end] = [Math.max(index - CONTEXT, 0), index + CONTEXT + 1];
    const last = ranges.at(-1);
    if (last && start <= last.end) last.end = end;
    else ranges.push({ start, end });
  }
  return ranges.flatMap(({ start, end }) => {
    const body = lines.slice(start, end);
    const span = (otherSide: string): string => {
      const count = (some: string[]): number => some.filter((line) => !line.startsWith(otherSide)).length;
      const length = count(body);
      return `${count(lines.slice(0, start)) + Math.min(length, 1)},${length}`;
    };
    return [`@@ -${span("+")} +${span("-")} @@`, ...body];
  });
}

/** Every line of both, behind a space, a minus or a plus. */
function marked(before: string[], after: string[]): string[] {
  const shorter = Math.min(before.length, after.length);
  let [head, tail] = [0, 0];
  while (head < shorter && before[head] === after[head]) head++;
  while (head + tail < shorter && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  const middle = (lines: string[]): string[] => lines.slice(head, lines.length - tail);
  const common = (lines: string[]): string[] => lines.map((line) => ` ${line}`);
  return [
    ...common(before.slice(0, head)),
    ...aligned(middle(before), middle(after)),
    ...common(before.slice(before.length - tail)),
  ];
}

/** By the longest common subsequence. */
function aligned(old: string[], next: string[]): string[] {
  const width = next.length + 1;
  const cells = (old.length + 1) * width;
  if (cells > MOST_CELLS) return [...old.map((line) => `-${line}`), ...next.map((line) => `+${line}`)];
  const table = new Uint16Array(cells);
  const commonFrom = (i: number, j: number): number => table[i * width + j] ?? 0;
  for (let i = old.length - 1; i >= 0; i--) {
    for (let j = next.length - 1; j >= 0; j--) {
      table[i * width + j] =
        old[i] === next[j] ? commonFrom(i + 1, j + 1) + 1 : Math.max(commonFrom(i + 1, j), commonFrom(i, j + 1));
    }
  }
  const lines: string[] = [];
  for (let [i, j] = [0, 0]; i < old.length || j < next.length; ) {
    if (old[i] === next[j]) {
      lines.push(` ${old[i++]}`);
      j++;
    } else if (j === next.length || (i < old.length && commonFrom(i + 1, j) >= commonFrom(i, j + 1)))
      lines.push(`-${old[i++]}`);
    else lines.push(`+${next[j++]}`);
  }
  return lines;
}
