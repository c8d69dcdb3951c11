import { stringify } from "yaml";
import type { Format } from "./conventions.ts";

/** Both formats escape only the ASCII control characters. The rest, and changes of direction, can drive a terminal too. */
const UNSAFE = /[\u007f-\u009f\u202a-\u202e\u2066-\u2069]/g;

export function formatData(value: unknown, format: Format): string {
  const escaped = (text: string): string =>
    text.replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
  const json = JSON.stringify(value, null, 2);
  if (format === "json") return `${escaped(json)}\n`;
  // An escape means something only between double quotes. Kubernetes reads YAML 1.1, where `on` and `no` are booleans.
  const quoting = escaped(json) === json ? {} : ({ defaultStringType: "QUOTE_DOUBLE" } as const);
  return escaped(stringify(JSON.parse(json), { version: "1.1", lineWidth: 0, ...quoting }));
}
