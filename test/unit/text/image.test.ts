import { expect, test } from "vitest";
import { parseImageReference } from "../../../shared/util/text/image.ts";

const digest = `sha256:${"ab".repeat(32)}`;

test.each([
  ["nginx", { repository: "nginx" }],
  ["library/nginx:1.27", { repository: "library/nginx", tag: "1.27" }],
  ["localhost/app", { registry: "localhost", repository: "app" }],
  ["registry:5000/team/app", { registry: "registry:5000", repository: "team/app" }],
  ["[::1]:5000/app:V_1", { registry: "[::1]:5000", repository: "app", tag: "V_1" }],
  [`example.com/app:1@${digest}`, { registry: "example.com", repository: "app", tag: "1", digest }],
])("%s is split into its parts", (text, expected) => {
  expect(parseImageReference(text)).toEqual(expected);
});

test.each([
  "",
  "App",
  "app:",
  ":1",
  "a b",
  "a//b",
  "https://example.com/app",
  "app@sha256:abc",
  "app:1\n",
  "a".repeat(1025),
])("%j is not an image", (text) => {
  expect(parseImageReference(text)).toBeUndefined();
});
