// How long `knap --help` takes, beside a Node that does nothing.
import { execFileSync } from "node:child_process";
import { cpus } from "node:os";
import { fileURLToPath } from "node:url";

const RUNS = 41;
const TARGET_MS = 200;
const contenders = {
  node: ["--eval", ""],
  "knap --help": [fileURLToPath(new URL("../../dist/infra/cli/main.js", import.meta.url)), "--help"],
};

function timeOf(args) {
  const began = performance.now();
  execFileSync(process.execPath, args);
  return performance.now() - began;
}

// In turns, so that a busy moment slows both.
const rounds = Array.from({ length: RUNS }, () => Object.values(contenders).map(timeOf));
console.log(`Median of ${RUNS} runs, Node ${process.versions.node}, ${cpus()[0]?.model}`);
for (const [index, name] of Object.keys(contenders).entries()) {
  const median = rounds.map((round) => round[index]).sort((a, b) => a - b)[(RUNS - 1) / 2];
  const verdict = name === "node" ? "" : `  ${median < TARGET_MS ? "meets" : "misses"} the target of ${TARGET_MS} ms`;
  console.log(`${name.padEnd(12)}${median.toFixed(0).padStart(5)} ms${verdict}`);
}
