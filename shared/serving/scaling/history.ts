import type { ScalingPolicy } from "./policy.ts";

/** Averages over the last second, summed over all activators. */
export interface Sample {
  concurrency: number;
  rps: number;
}

interface Span extends Sample {
  from: number;
  to: number;
}

/** A Revision's recent load. A sample counts for as long as it lasted, so a late tick skews nothing. */
export class LoadHistory {
  #spans: Span[] = [];

  /** Whether it holds no load at all. */
  get idle(): boolean {
    return this.#spans.every(({ concurrency, rps }) => concurrency === 0 && rps === 0);
  }

  add({ concurrency, rps }: Sample, from: number, to: number): void {
    const last = this.#spans.at(-1);
    // An idle hour is one entry.
    if (last?.concurrency === concurrency && last.rps === rps && last.to === from) last.to = to;
    else this.#spans.push({ concurrency, rps, from, to });
  }

  forgetUpTo(time: number): void {
    while (this.#spans[0] && this.#spans[0].to <= time) this.#spans.shift();
  }

  /** Over the part of the window, up to the newest sample, that it has. */
  average({ metric, aggregation }: ScalingPolicy, windowMs: number): number {
    const end = this.#spans.at(-1)?.to ?? 0;
    const weightBetween = aggregation === "linear" ? evenWeight : fadingWeight(windowMs);
    let [sum, weights] = [0, 0];
    for (const span of this.#spans) {
      if (end - span.to >= windowMs) continue;
      const weight = weightBetween(end - span.to, Math.min(end - span.from, windowMs));
      sum += span[metric] * weight;
      weights += weight;
    }
    return weights > 0 ? sum / weights : 0;
  }
}

/** What the time between two ages, in milliseconds, counts for. */
type Weight = (younger: number, older: number) => number;

const evenWeight: Weight = (younger, older) => older - younger;

/** Fades to a ten-thousandth over the window, and by at least a fifth each second. */
function fadingWeight(windowMs: number): Weight {
  const left = (age: number): number => Math.min(1e-4 ** (age / windowMs), 0.8 ** (age / 1000));
  return (younger, older) => left(younger) - left(older);
}
