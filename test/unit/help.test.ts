import { build } from "esbuild";
import { expect, test } from "vitest";
import { inCheckout } from "../support/node-process.ts";

test("the command line loads no dependency but commander until a command runs", async () => {
  const entry = "infra/cli/kubectl-knap.ts";
  const { metafile } = await build({
    absWorkingDir: inCheckout(""),
    entryPoints: [entry],
    bundle: true,
    packages: "external",
    platform: "node",
    format: "esm",
    metafile: true,
    write: false,
  });
  const loaded = new Set([entry]);
  for (const file of loaded)
    for (const { path, kind } of metafile.inputs[file]?.imports ?? []) if (kind !== "dynamic-import") loaded.add(path);
  expect(loaded).toContain("infra/cli/main.ts");
  expect([...loaded].filter((path) => !(path in metafile.inputs || path.startsWith("node:")))).toEqual(["commander"]);
});
