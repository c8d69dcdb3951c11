// What kubectl's users expect of a command. Nothing heavy is imported here, since help must start quickly.
import { type Command, Option } from "commander";

/** As `kubectl diff` has them. */
export const EXIT = { fine: 0, found: 1, trouble: 2 } as const;

export type Format = "json" | "yaml";

export interface NamespaceOptions {
  namespace?: string;
  allNamespaces?: boolean;
}

const answering = new WeakSet<Command>();

/** For a command whose exit code 1 is an answer, so that its failures must have another. */
export function answersByExitCode(command: Command): Command {
  answering.add(command);
  return command.exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? EXIT.fine : EXIT.trouble));
}

export function failureCodeOf(command: Command | undefined): number {
  return command && answering.has(command) ? EXIT.trouble : 1;
}

export const namespaceOption = (): Option =>
  new Option("-n, --namespace <name>", "the namespace; by default, the context's");

export const allNamespacesOption = (): Option => new Option("-A, --all-namespaces", "every namespace");

export const outputOption = (): Option =>
  new Option("-o, --output <format>", "print data in this format").choices(["json", "yaml"]);

/** Undefined stands for every namespace. */
export function namespaceFor(options: NamespaceOptions, login: { namespace?: string }): string | undefined {
  return options.allNamespaces ? undefined : options.namespace || login.namespace || "default";
}

export function withExamples(command: Command, ...examples: string[]): Command {
  const lines = examples.map((example) => `  ${example.replace(/(?<=^|\| |&& )knap /g, `${programName(command)} `)}`);
  return command.addHelpText("after", `\nExamples:\n${lines.join("\n")}`);
}

function programName(command: Command): string {
  return command.parent ? programName(command.parent) : command.name();
}
