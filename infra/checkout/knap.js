// Runs the CLI in this process, so that signals and the exit code are the CLI's own. Terraform calls this file, in a
// checkout and in an installed package alike.
import { realpathSync } from "node:fs";
import { prepare } from "./prepare.js";

prepare();

// npm runs scripts in the checkout's root, but relative paths should mean what they meant where the user typed them.
// Anywhere else, INIT_CWD is left over from some outer npm.
const root = new URL("../../", import.meta.url);
if (process.env.INIT_CWD && process.cwd() === realpathSync(root)) process.chdir(process.env.INIT_CWD);

await import(new URL("dist/infra/cli/main.js", root).href);
