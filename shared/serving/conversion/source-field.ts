import { type Fields, isFields } from "./verbatim.ts";

export type Path = (string | number)[];

/** Something to tell about a field of the old object. A refusal means that there is no result. */
export interface Remark {
  path: Path;
  message: string;
  refusal: boolean;
}

/** A value in the old object, which knows its path and so can be remarked on. */
export class SourceField {
  readonly value: unknown;
  readonly #path: Path;
  readonly #remarks: Remark[];

  constructor(value: unknown, remarks: Remark[], path: Path = []) {
    this.value = value;
    this.#remarks = remarks;
    this.#path = path;
  }

  /** To Kubernetes, null is the same as absent. */
  get present(): boolean {
    return this.value !== undefined && this.value !== null;
  }

  at(key: string): SourceField {
    return new SourceField(isFields(this.value) ? this.value[key] : undefined, this.#remarks, [...this.#path, key]);
  }

  items(): SourceField[] {
    if (Array.isArray(this.value)) {
      return this.value.map((item, index) => new SourceField(item, this.#remarks, [...this.#path, index]));
    }
    if (this.present) this.refuse("must be a list");
    return [];
  }

  fields(): Fields {
    if (isFields(this.value)) return this.value;
    if (this.present) this.refuse("must be a map");
    return {};
  }

  /** The fields that are `kept` as they are. Any that is neither that nor `handled` by the caller is refused. */
  keep(kept: readonly string[], handled: readonly string[] = []): Fields {
    const entries = Object.entries(this.fields());
    for (const [key] of entries) {
      if (!kept.includes(key) && !handled.includes(key)) this.at(key).refuse("has no place in v1; move or remove it");
    }
    return Object.fromEntries(entries.filter(([key]) => kept.includes(key)));
  }

  /** Says so if there is something here, which the caller leaves out. */
  drop(why: string): void {
    if (this.present) this.note(`left out, since ${why}`);
  }

  note(message: string): void {
    this.#remarks.push({ path: this.#path, message, refusal: false });
  }

  refuse(message: string): void {
    this.#remarks.push({ path: this.#path, message, refusal: true });
  }
}
