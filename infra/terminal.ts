/** One line. Control characters would let text from a file or a cluster drive the terminal. */
export function printable(text: string): string {
  return text.replace(/\s*\n\s*/g, " ").replace(/\p{Cc}/gu, "?");
}

export function printOutcome(outcome: string, what: string): void {
  console.log(`${outcome.padEnd(8)} ${what}`);
}

export function printStranded(revisions: string[]): void {
  if (revisions.length > 0)
    console.error(`These routed Revisions were left without a pod or a direct address: ${revisions.join(", ")}`);
}
