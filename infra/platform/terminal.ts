/** One line. Control characters would let text from a file or a cluster drive the terminal. */
export function printable(text: string): string {
  return text.replace(/\s*\n\s*/g, " ").replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, "?");
}

export function printOutcome(outcome: string, what: string): void {
  console.log(`${outcome.padEnd(8)} ${what}`);
}

export function printStranded(revisions: string[]): void {
  if (revisions.length > 0)
    console.error(`These routed Revisions were left without a pod or a direct address: ${revisions.join(", ")}`);
}

const COLOURS = { red: 31, green: 32, yellow: 33, cyan: 36, bold: 1, dim: 2 };
export type Colour = keyof typeof COLOURS;
export type Paint = (colour: Colour, text: string) => string;

/** Colours only for a terminal, and never with NO_COLOR. */
export function paintFor(stream: { isTTY?: boolean }, { NO_COLOR, TERM } = process.env): Paint {
  const wanted = stream.isTTY && !NO_COLOR && TERM !== "dumb";
  return (colour, text) => (wanted ? `\u001b[${COLOURS[colour]}m${text}\u001b[0m` : text);
}
