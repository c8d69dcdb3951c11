import fc from "fast-check";

const seed = Number(process.env.KNAP_SEED ?? 1);
const numRuns = Number(process.env.KNAP_RUNS ?? 300);

/** Checks a claim on the same generated cases every time, unless KNAP_SEED or KNAP_RUNS asks for others. */
export function forAll<T>(cases: fc.Arbitrary<T>, claim: (value: T) => unknown): Promise<void> {
  return fc.assert(
    fc.asyncProperty(cases, async (value) => void (await claim(value))),
    { seed, numRuns },
  );
}

/** Text made of a grammar's own pieces in any order, which gets further into a parser than noise does. */
export function jumbled(...pieces: string[]): fc.Arbitrary<string> {
  return fc.array(fc.constantFrom(...pieces), { maxLength: 12 }).map((chosen) => chosen.join(""));
}

/** An object with any one of its fields, at any depth, replaced by other JSON. */
export function damaged(objects: fc.Arbitrary<object>): fc.Arbitrary<unknown> {
  const replace = (node, [turn, ...turns], other) => {
    const keys = typeof node === "object" && node !== null ? Object.keys(node) : [];
    if (turn === undefined || keys.length === 0) return other;
    const key = keys[turn % keys.length];
    return Object.assign(Array.isArray(node) ? [...node] : { ...node }, { [key]: replace(node[key], turns, other) });
  };
  const others = fc.oneof(fc.string(), fc.jsonValue({ maxDepth: 1 }));
  return fc.tuple(objects, fc.array(fc.nat(20), { maxLength: 8 }), others).map((parts) => replace(...parts));
}
