import { isRecord } from "../../util/json.ts";

/** A number or boolean that JavaScript would print otherwise than it was written, such as `0644`, `1.10` or `yes`. */
export class Verbatim {
  readonly value: number | boolean;
  readonly source: string;

  constructor(value: number | boolean, source: string) {
    this.value = value;
    this.source = source;
  }
}

export type Fields = Record<string, unknown>;

export function isFields(value: unknown): value is Fields {
  return isRecord(value) && !(value instanceof Verbatim);
}

export function meaningOf(value: unknown): unknown {
  return value instanceof Verbatim ? value.value : value;
}
