import { fieldPath } from "../../../shared/api/problems.ts";
import { convert } from "../../../shared/serving/conversion/convert.ts";
import { jsonText, yamlText } from "../../../shared/serving/conversion/print.ts";
import type { Fields } from "../../../shared/serving/conversion/verbatim.ts";
import { printable } from "../../platform/terminal.ts";
import { requireOneStandardInput } from "../manifests/reader.ts";
import { readSources, type SourceDocument } from "../manifests/sources.ts";

interface ConvertOptions {
  filename: string[];
  output: "yaml" | "json";
}

interface Message {
  text: string;
  refusal: boolean;
}

interface Outcome {
  objects: Fields[];
  /** What to print as YAML in place of the objects. */
  unchangedText: string | undefined;
  messages: Message[];
}

export async function convertCommand(options: ConvertOptions): Promise<void> {
  const { output, messages } = await convertFiles(options);
  for (const message of messages) console.error(`knap: ${printable(message)}`);
  if (output === undefined) process.exitCode = 1;
  else process.stdout.write(output);
}

/** After a refusal there is no output, so that a pipe to kubectl never applies half of an application. */
export async function convertFiles({
  filename,
  output,
}: ConvertOptions): Promise<{ output?: string; messages: string[] }> {
  requireOneStandardInput(filename);
  const outcomes: Outcome[] = [];
  for (const file of filename)
    for (const source of await readSources(file)) outcomes.push(convertDocument(source, output));
  const messages = outcomes.flatMap(({ messages }) => messages);
  const refusals = messages.filter(({ refusal }) => refusal);
  if (refusals.length > 0) return { messages: refusals.map(({ text }) => text) };
  return {
    output: output === "json" ? asJson(outcomes) : asYaml(outcomes),
    messages: messages.map(({ text }) => text),
  };
}

function convertDocument(source: SourceDocument, output: ConvertOptions["output"]): Outcome {
  const messages: Message[] = [];
  const objects = source.objects.map(({ path: base, object: old }) => {
    const { object, remarks } = convert(old);
    for (const { path, message, refusal } of remarks) {
      const place = source.placeOf([...base, ...path]);
      messages.push({ text: `${place}: ${refusal ? "" : "note: "}${fieldPath(path)}: ${message}.`, refusal });
    }
    return object;
  });
  const unchanged = objects.every((object, index) => object === source.objects[index]?.object);
  const unchangedText = unchanged ? source.text : undefined;
  if (output === "yaml" && source.hasComments && !unchangedText) {
    messages.push({ text: `${source.placeOf([])}: note: this document's comments are left out.`, refusal: false });
  }
  return { objects, unchangedText, messages };
}

function asYaml(outcomes: Outcome[]): string {
  return outcomes.flatMap(({ objects, unchangedText }) => unchangedText ?? objects.map(yamlText)).join("---\n");
}

function asJson(outcomes: Outcome[]): string {
  const items = outcomes.flatMap(({ objects }) => objects);
  return `${jsonText(items.length === 1 ? items[0] : { apiVersion: "v1", kind: "List", items })}\n`;
}
