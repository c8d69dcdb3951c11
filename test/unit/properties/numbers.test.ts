import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { canonicalQuantity, parseDecimal, parseDuration, parseQuantity } from "../../../shared/util/text/numbers.ts";
import { forAll, jumbled } from "./seeded.ts";

const HUGE = "9".repeat(400);
/** A number with three decimals, as thousandths and as text. */
const thousandths = fc.bigInt(0n, 99_999n).map((value) => ({
  value,
  text: `${value / 1000n}.${String(value % 1000n).padStart(3, "0")}`.replace(/0+$/, ""),
}));

describe("durations", () => {
  const NANOSECONDS = {
    us: 10n ** 3n,
    µs: 10n ** 3n,
    ms: 10n ** 6n,
    s: 10n ** 9n,
    m: 6n * 10n ** 10n,
    h: 36n * 10n ** 11n,
  };
  const parts = fc.array(fc.tuple(thousandths, fc.constantFrom(...Object.keys(NANOSECONDS))), {
    minLength: 1,
    maxLength: 4,
  });

  test("agree to the nanosecond with a sum in whole numbers", () =>
    forAll(fc.tuple(fc.constantFrom("", "+", "-"), parts), ([sign, terms]) => {
      const exact = terms.reduce((sum, [{ value }, unit]) => sum + (value * NANOSECONDS[unit]) / 1000n, 0n);
      const text = sign + terms.map(([amount, unit]) => amount.text + unit).join("");
      expect(parseDuration(text)).toBe(Number(sign === "-" ? -exact : exact) / 1e6);
    }));

  test("are refused, or fit Go's 64 bits of nanoseconds", () =>
    forAll(jumbled("1", "0", "2562048", HUGE, "h", "s", "1h", "ns", ".", "-"), (text) => {
      expect(Math.abs(parseDuration(text) ?? 0)).toBeLessThanOrEqual(2 ** 63 / 1e6);
    }));

  test("are refused with a foreign character anywhere", () =>
    forAll(fc.tuple(parts, fc.nat(), fc.constantFrom(..." \ndHe,_٣")), ([terms, place, foreign]) => {
      const characters = [...terms.map(([amount, unit]) => amount.text + unit).join("")];
      const text = characters.toSpliced(place % (characters.length + 1), 0, foreign).join("");
      expect(parseDuration(text)).toBeUndefined();
    }));
});

test("a decimal is refused, or finite", () =>
  forAll(jumbled("1", HUGE, ".", "e", "99", "-"), (text) => {
    expect(Number.isFinite(parseDecimal(text) ?? 0)).toBe(true);
  }));

describe("quantities", () => {
  const BILLIONTHS = { n: 1n, u: 1000n, m: 10n ** 6n, "": 10n ** 9n, k: 10n ** 12n, G: 10n ** 18n, E: 10n ** 27n };
  Object.assign(BILLIONTHS, { Ki: (10n ** 9n) << 10n, Gi: (10n ** 9n) << 30n, e3: 10n ** 12n, "E-2": 10n ** 7n });
  const written = fc.tuple(thousandths, fc.constantFrom(...Object.keys(BILLIONTHS)));
  const anyText = fc.oneof(
    written.map(([amount, suffix]) => amount.text + suffix),
    jumbled("1", "0", "1024", "9".repeat(29), ".", "e", "e99", "-", "+", "i", "Mi", "m", "E"),
  );

  test("agree with a product in whole numbers, rounded up", () =>
    forAll(written, ([{ value, text }, suffix]) => {
      expect(parseQuantity(text + suffix)).toBe((value * BILLIONTHS[suffix] + 999n) / 1000n);
    }));

  test("keep their value in the stored spelling, which has no fraction", () =>
    forAll(anyText, (text) => {
      const stored = canonicalQuantity(text) ?? "";
      expect(parseQuantity(stored)).toBe(parseQuantity(text));
      expect(stored).not.toContain(".");
    }));

  test("that have an exponent are never stored with a suffix", () =>
    forAll(fc.tuple(thousandths, fc.integer({ min: -6, max: 12 })), ([{ text }, exponent]) => {
      expect(canonicalQuantity(`${text}e${exponent}`)).toMatch(/^\d+(e-?\d+)?$/);
    }));
});
