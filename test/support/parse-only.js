// Gives each argument list on standard input to the built command line, with every action replaced by one that prints
// the list. A usage error ends the process, as it would for a user.
import { json } from "node:stream/consumers";
import { Command } from "commander";

const { action } = Command.prototype;
Command.prototype.action = function () {
  return action.call(this, () => console.log(process.argv.slice(2).join(" ")));
};
// Each load of the command line listens for signals and errors.
process.setMaxListeners(0);
process.stdout.setMaxListeners(0);

for (const [index, args] of (await json(process.stdin)).entries()) {
  process.argv = [process.execPath, "knap", ...args];
  await import(`../../dist/infra/cli/main.js?${index}`);
}
