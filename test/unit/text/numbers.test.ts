import { expect, test } from "vitest";
import {
  canonicalQuantity,
  parseDecimal,
  parseDuration,
  parseInteger,
  parseQuantity,
} from "../../../shared/util/text/numbers.ts";

test("whole and decimal numbers are read with their sign", () => {
  expect(["0", "+7", "-3", "007"].map(parseInteger)).toEqual([0, 7, -3, 7]);
  expect(["1", "-.5", "2.", "1e2"].map(parseDecimal)).toEqual([1, -0.5, 2, 100]);
});

test.each(["", " 1", "0x10", "1_000", "Infinity", "NaN", ".", "1e999"])("%j is not a number", (text) => {
  expect([parseInteger(text), parseDecimal(text)]).toEqual([undefined, undefined]);
});

test.each([
  ["0", 0],
  ["90s", 90_000],
  ["1h30m", 5_400_000],
  ["1.1h", 3_960_000],
  [".5s", 500],
  ["1m5ms", 60_005],
  ["1500µs", 1.5],
  ["-2m", -120_000],
])("the duration %s is %d ms", (text, expected) => {
  expect(parseDuration(text)).toBe(expected);
});

test.each(["", "5", "s", "1d", "1h 5m", "1h5", "1H", "--1s"])("%j is not a duration", (text) => {
  expect(parseDuration(text)).toBeUndefined();
});

test("quantities are exact, in billionths, rounded up", () => {
  expect(["100m", "1Ki", 2, "1e-3", "0.1n"].map(parseQuantity)).toEqual([
    100_000_000n,
    1_024_000_000_000n,
    2_000_000_000n,
    1_000_000n,
    1n,
  ]);
});

test.each([
  [0.5, "500m"],
  ["1000m", "1"],
  ["1000", "1k"],
  ["1.5", "1500m"],
  ["0Mi", "0"],
  ["1024Mi", "1Gi"],
  ["1.5Gi", "1536Mi"],
  ["0.5Ki", "512"],
  ["1000Mi", "1000Mi"],
  ["1048576", "1048576"],
  ["12e6", "12e6"],
  ["1E4", "10e3"],
  ["2E", "2E"],
])("the quantity %j is stored as %s", (quantity, expected) => {
  expect(canonicalQuantity(quantity)).toBe(expected);
});

test.each(["", "Mi", ".", "-1", "1GB", "1K", "1 Gi", "1mi"])("%j is not a quantity", (text) => {
  expect(canonicalQuantity(text)).toBeUndefined();
});
