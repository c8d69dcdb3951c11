import fc from "fast-check";
import { expect, test } from "vitest";
import { locate, manifestUrl } from "../../../infra/registry/location.ts";
import { RegistryError } from "../../../shared/ports/registry.ts";
import { parseImageReference } from "../../../shared/util/text/image.ts";
import { forAll, jumbled } from "./seeded.ts";

const DIGEST = `sha256:${"ab".repeat(32)}`;
const optional = (cases) => fc.option(cases, { nil: undefined, freq: 3 });
const references = fc.record({
  registry: optional(fc.constantFrom("localhost", "localhost:5000", "Gcr.io", "host:80", "10.0.0.1", "[::1]:5000")),
  repository: fc.stringMatching(/^[a-z0-9]{1,6}(\/[a-z0-9]{1,4}([._-][a-z0-9]{1,4})?){0,3}$/),
  tag: optional(fc.stringMatching(/^\w[\w.-]{0,20}$/)),
  digest: optional(fc.constantFrom(DIGEST, `sha512:${"0".repeat(128)}`)),
});
const print = ({ registry, repository, tag, digest }) =>
  `${registry ? `${registry}/` : ""}${repository}${tag ? `:${tag}` : ""}${digest ? `@${digest}` : ""}`;
const anyText = fc.oneof(
  jumbled("a", "a.io", "/", "/a", ":", ":80", ":99999", "@", `@${DIGEST}`, ".", "..", "?", "#", "%2f", "\n", "A"),
  fc
    .tuple(references.map(print), fc.nat(30), fc.string({ maxLength: 2 }))
    .map(([text, at, slip]) => text.slice(0, at) + slip + text.slice(at)),
);

test("a reference is read back as the parts that it was written from", () =>
  forAll(references, (parts) => expect(parseImageReference(print(parts))).toEqual(parts)));

test("whatever is accepted is written back letter for letter", () =>
  forAll(anyText, (text) => {
    const parts = parseImageReference(text);
    fc.pre(parts !== undefined);
    expect(print(parts)).toBe(text);
  }));

test("whatever is accepted leads to its own manifest and nowhere else, or to a refusal", () =>
  forAll(anyText, (text) => {
    const parts = parseImageReference(text);
    fc.pre(parts !== undefined);
    const location = locate(parts);
    let url: URL;
    try {
      url = manifestUrl(location, "https");
    } catch (error) {
      return expect(error).toBeInstanceOf(RegistryError);
    }
    expect(url.href).toBe(`${url.origin}/v2/${location.repository}/manifests/${location.tag}`);
  }));
