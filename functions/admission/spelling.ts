import { editsBetween } from "../../shared/util/text/edits.ts";

/** The known word that `word` is most likely a slip for, if any is close. */
export function nearest(word: string, known: Iterable<string>): string | undefined {
  const plain = (text: string): string => text.toLowerCase().replace(/[-_.]/g, "");
  // A shared prefix such as a domain says nothing about how alike two keys are.
  const slips = plain(word.slice(word.lastIndexOf("/") + 1)).length < 6 ? 1 : 2;
  const alike = [...known].filter((candidate) => Math.abs(plain(word).length - plain(candidate).length) <= slips);
  const ranked = alike.map((candidate) => ({ candidate, edits: editsBetween(plain(word), plain(candidate)) }));
  return ranked.filter(({ edits }) => edits <= slips).sort((a, b) => a.edits - b.edits)[0]?.candidate;
}
