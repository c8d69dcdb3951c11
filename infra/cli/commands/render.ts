import { catalog } from "../../../functions/catalog.ts";
import { profileNamed } from "../../hosts/environment.ts";
import { printable } from "../../platform/terminal.ts";
import { EXIT, type Format } from "../conventions.ts";
import { formatData } from "../data.ts";
import { type FileOptions, readInputs } from "../manifests/inputs.ts";
import { InvalidManifest } from "../manifests/reader.ts";
import { passCounter } from "../shadow/progress.ts";
import { type Rendering, render } from "../shadow/render.ts";

interface RenderOptions extends FileOptions {
  profile: string;
  namespace?: string;
  output?: Format;
}

export async function renderCommand(options: RenderOptions, signal: AbortSignal): Promise<void> {
  const { objects, notes, refusals } = await renderFiles(options, passCounter(signal));
  for (const line of [...notes, ...refusals]) console.error(`knap: ${printable(line)}`);
  if (refusals.length > 0) process.exitCode = EXIT.found;
  else if (options.output === "json")
    process.stdout.write(formatData({ apiVersion: "v1", kind: "List", items: objects }, "json"));
  else process.stdout.write(objects.map((object) => formatData(object, "yaml")).join("---\n"));
}

export async function renderFiles(options: RenderOptions, onPass?: () => void): Promise<Rendering> {
  const settings = {
    catalog,
    profile: profileNamed(options.profile),
    onPass,
    namespace: options.namespace || undefined,
  };
  try {
    return await render(await readInputs(options), settings);
  } catch (error) {
    if (!(error instanceof InvalidManifest)) throw error;
    return { objects: [], notes: [], refusals: [error.message] };
  }
}
