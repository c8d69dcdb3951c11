import { accessSync, constants, statSync } from "node:fs";
import { delimiter, resolve } from "node:path";

export function pathDirectories(): string[] {
  return (process.env.PATH ?? "").split(delimiter).filter((directory) => directory !== "");
}

/** The absolute path of the first executable file of that name in these directories. */
export function findExecutable(name: string, directories: string[]): string | undefined {
  return directories.map((directory) => resolve(directory, name)).find(isExecutable);
}

function isExecutable(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}
