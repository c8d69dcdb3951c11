import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";
import { z } from "zod";

const FRAMEWORK = "@google-cloud/functions-framework";
/** What a ConfigMap holds, less room for the rest of it. */
const AGENT_SIZE_LIMIT = 1000 * 1024;
/** The compiled code that this file is part of. */
const COMPILED = fileURLToPath(new URL("../../", import.meta.url));

/** The names are those of Terraform's side. */
export interface Bundles {
  functions_directory: string;
  agent_file: string;
  /** Changes whenever a cluster must be attached again. */
  hash: string;
}

/** Writes what gets deployed. The same source gives the same bytes, so that an unchanged checkout plans no change. */
export async function writeBundles(directory: string): Promise<Bundles> {
  const [functions, agent, installer] = await Promise.all([
    // The framework finds only the functions that were registered with its own copy of itself.
    bundle("functions/index.js", { external: [FRAMEWORK] }),
    agentBundle(),
    bundle("infra/cli/cloud.js", { packages: "external" }),
  ]);
  const result = {
    functions_directory: resolve(directory, "functions"),
    agent_file: resolve(directory, "agent.mjs.gz"),
    hash: createHash("sha256").update(agent).update(installer).digest("hex"),
  };
  const manifest = {
    name: "knap-functions",
    private: true,
    type: "module",
    main: "index.js",
    dependencies: { [FRAMEWORK]: frameworkVersion() },
  };
  write(join(result.functions_directory, "index.js"), functions);
  write(join(result.functions_directory, "package.json"), `${JSON.stringify(manifest, null, 2)}\n`);
  write(result.agent_file, agent);
  return result;
}

/** Compressed, to fit a ConfigMap. */
export async function agentBundle(): Promise<Buffer> {
  const packed = gzipSync(await bundle("infra/agent/main.js"), { level: 9 });
  if (packed.length > AGENT_SIZE_LIMIT)
    throw new Error(`The agent's bundle has ${packed.length} bytes, more than a ConfigMap holds.`);
  return packed;
}

async function bundle(
  entry: string,
  options: { external?: string[]; packages?: "external" } = {},
): Promise<Uint8Array> {
  const { outputFiles } = await build({
    ...options,
    entryPoints: [join(COMPILED, entry)],
    bundle: true,
    write: false,
    platform: "node",
    format: "esm",
    target: "node20",
    // Minifying also removes the paths of this checkout.
    minify: true,
    keepNames: true,
    legalComments: "inline",
    // The CommonJS packages inside need a `require` for Node's own modules.
    banner: {
      js: 'import { createRequire as makeRequire } from "node:module"; const require = makeRequire(import.meta.url);',
    },
    logLevel: "silent",
  });
  return Buffer.concat(outputFiles.map(({ contents }) => contents));
}

function frameworkVersion(): string {
  const manifest = z.object({ dependencies: z.object({ [FRAMEWORK]: z.string() }) });
  return manifest.parse(JSON.parse(readFileSync(join(COMPILED, "..", "package.json"), "utf8"))).dependencies[FRAMEWORK];
}

function write(file: string, contents: Uint8Array | string): void {
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, contents);
}
