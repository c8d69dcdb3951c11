import { matchesLabels, type StringMap } from "./json.ts";

interface Shelved {
  name: string;
  labels: StringMap | undefined;
}

/** One kind in one namespace, by name and by each label that a list has asked for first. */
export class Shelf<T extends Shelved> {
  readonly #byName = new Map<string, T>();
  readonly #indexes = new Map<string, Map<string, Set<T>>>();
  /** How many items have each label key. */
  readonly #uses = new Map<string, number>();

  get size(): number {
    return this.#byName.size;
  }

  get(name: string): T | undefined {
    return this.#byName.get(name);
  }

  list(labels: StringMap): T[] {
    const [first] = Object.entries(labels);
    const candidates = first ? this.#indexBy(first[0])?.get(first[1]) : this.#byName.values();
    return [...(candidates ?? [])].filter((item) => matchesLabels(item.labels, labels));
  }

  /** Its namesake must have been deleted. */
  add(item: T): void {
    this.#byName.set(item.name, item);
    for (const key of Object.keys(item.labels ?? {})) this.#uses.set(key, (this.#uses.get(key) ?? 0) + 1);
    for (const [key, index] of this.#indexes) enter(index, key, item);
  }

  delete(item: T): void {
    if (!this.#byName.delete(item.name)) return;
    for (const [key, value] of Object.entries(item.labels ?? {})) {
      const [index, left] = [this.#indexes.get(key), (this.#uses.get(key) ?? 0) - 1];
      if (index?.get(value)?.delete(item) && index.get(value)?.size === 0) index.delete(value);
      if (left > 0) this.#uses.set(key, left);
      // A key may be named after a Route, and must not outlive it.
      else for (const map of [this.#uses, this.#indexes]) map.delete(key);
    }
  }

  #indexBy(key: string): Map<string, Set<T>> | undefined {
    if (this.#uses.has(key) && !this.#indexes.has(key)) {
      const index = new Map<string, Set<T>>();
      for (const item of this.#byName.values()) enter(index, key, item);
      this.#indexes.set(key, index);
    }
    return this.#indexes.get(key);
  }
}

function enter<T extends Shelved>(index: Map<string, Set<T>>, key: string, item: T): void {
  const value = item.labels?.[key];
  if (value !== undefined) index.set(value, (index.get(value) ?? new Set<T>()).add(item));
}
