import type { Random } from "./random.ts";

export const START = Date.parse("2030-01-01T00:00:00Z");
export const [SECOND, MINUTE] = [1000, 60_000];

/** Something that will happen: a delivery, an API call, a move of Kubernetes' own. */
export interface Step {
  due: number;
  /** The pass that it continues. */
  pass?: object;
  /** A cluster may be at rest although a timer is set. */
  timer?: boolean;
  take(): unknown;
}

/** The virtual clock and all that is waiting for it. Only one step is ever under way. */
export class Agenda {
  now = START;
  taken = 0;
  /** Without it, each pass runs to its end and the rest comes in order. */
  shuffle: { random: Random; persistence: number } | undefined;
  #steps: Step[] = [];
  #lastPass: object | undefined;

  add(step: Step): void {
    this.#steps.push(step);
  }

  cancel(pass: object): void {
    this.#steps = this.#steps.filter((step) => step.pass !== pass);
  }

  /** Takes one step, unless none is due by `limit`, or by `timerLimit` if it is a timer. */
  async advance(limit: number, timerLimit: number = limit): Promise<boolean> {
    let due = this.#steps.filter((step) => step.due <= this.now);
    if (due.length === 0) {
      if (!this.#steps.some((step) => step.due <= (step.timer ? timerLimit : limit))) return false;
      this.now = Math.min(...this.#steps.map((step) => step.due));
      due = this.#steps.filter((step) => step.due <= this.now);
    }
    const step = this.#choose(due);
    this.#steps.splice(this.#steps.indexOf(step), 1);
    this.#lastPass = step.pass;
    this.now++;
    this.taken++;
    await step.take();
    // A tick comes only when no promise job is left, so every pass has by then ended or made its next call.
    await new Promise(process.nextTick);
    return true;
  }

  #choose(due: Step[]): Step {
    const continuation = this.#lastPass && due.find((step) => step.pass === this.#lastPass);
    if (!this.shuffle) return continuation ?? due[0];
    const { random, persistence } = this.shuffle;
    return continuation && random.fraction() < persistence ? continuation : random.pick(due);
  }
}
