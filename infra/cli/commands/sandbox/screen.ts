import { clearScreenDown, moveCursor } from "node:readline";
import { printable } from "../../../platform/terminal.ts";
import { drawTrees, nodesOf, type TreeNode, titleOf } from "../explain/tree.ts";

/** The sandbox's output. A terminal sees the tree change in place; a pipe gets a line for each object that becomes ready. */
export class Screen {
  readonly #out: NodeJS.WriteStream;
  readonly #announced = new Set<string>();
  #liveRows = 0;

  constructor(out: NodeJS.WriteStream) {
    this.#out = out;
  }

  say(...lines: string[]): void {
    this.#erase();
    for (const line of lines) this.#out.write(`${printable(line)}\n`);
  }

  showProgress(trees: TreeNode[]): void {
    if (this.#out.isTTY) {
      // Lines that wrapped or scrolled away could not be erased.
      const lines = drawTrees(trees).slice(0, (this.#out.rows || 24) - 2);
      this.say(...lines.map((line) => line.slice(0, (this.#out.columns || 80) - 1)));
      this.#liveRows = lines.length;
      return;
    }
    const ready = nodesOf(trees).filter(({ state }) => state === "ready");
    for (const title of ready.reverse().map(titleOf)) {
      if (this.#announced.has(title)) continue;
      this.#announced.add(title);
      this.say(`  ready: ${title}`);
    }
  }

  showResult(trees: TreeNode[]): void {
    this.say("", ...drawTrees(trees), "");
  }

  #erase(): void {
    if (this.#liveRows === 0) return;
    moveCursor(this.#out, 0, -this.#liveRows);
    clearScreenDown(this.#out);
    this.#liveRows = 0;
  }
}
