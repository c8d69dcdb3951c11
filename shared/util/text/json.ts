/** The value of a JSON text, or undefined if it is not one. */
export function parseJson(text: string): unknown {
  // The usual case of a missing annotation, for which an exception is too dear.
  if (text === "") return undefined;
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
