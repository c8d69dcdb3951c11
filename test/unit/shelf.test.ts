import { expect, test } from "vitest";
import { Shelf } from "../../shared/util/shelf.ts";

const names = (items) => items.map(({ name }) => name);

test("a list by label follows what is added and deleted, also after the label's last use", () => {
  const shelf = new Shelf();
  const [a, b, c] = ["a", "b", "c"].map((name) => ({ name, labels: { app: name === "c" ? "two" : "one" } }));
  expect(shelf.list({ app: "one" })).toEqual([]);
  for (const item of [a, b, c]) shelf.add(item);
  expect(names(shelf.list({ app: "one" }))).toEqual(["a", "b"]);
  for (const item of [a, a, c]) shelf.delete(item);
  expect([names(shelf.list({ app: "one" })), shelf.list({ app: "two" })]).toEqual([["b"], []]);
  shelf.delete(b);
  expect(shelf.list({ app: "one" })).toEqual([]);
  shelf.add(a);
  expect(names(shelf.list({ app: "one" }))).toEqual(["a"]);
});

test("a list by a label that nothing has looks at no item", () => {
  const shelf = new Shelf();
  let looks = 0;
  shelf.add({
    name: "a",
    get labels() {
      looks++;
      return { app: "one" };
    },
  });
  looks = 0;
  expect([shelf.list({ other: "one" }), looks]).toEqual([[], 0]);
});
