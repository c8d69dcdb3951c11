import { describe, expect, test } from "vitest";
import { Decider } from "../../../shared/serving/scaling/decider.ts";

const POLICY = {
  ...{ metric: "concurrency", target: 10, aggregation: "linear", activationScale: 1, reachable: true },
  ...{ stableWindowMs: 60_000, panicWindowMs: 6000, panicThreshold: 2 },
  ...{ maxScaleUpRate: 1000, maxScaleDownRate: 2, scaleDownDelayMs: 0 },
};
const NO_PANIC = { panicThreshold: 1e9 };

/** A Revision on a fake clock. Its pods follow each decision at once, unless `stuck`. */
function revisionWith(replicas, changes = {}) {
  const policy = { ...POLICY, ...changes };
  let now = 1e12;
  const decider = new Decider(now);
  const ask = (open = 0, after = 0, pods = { ready: replicas, replicas }) =>
    decider.decide(policy, pods, open, now + after);
  /** Gives the decision of each tick. */
  const run = (ticks, load, { complete = true, stuck = false, tickMs = 1000, between = () => {} } = {}) =>
    Array.from({ length: ticks }, () => {
      now += tickMs;
      decider.record({ concurrency: load, rps: load * 5 }, now, complete);
      const wanted = ask();
      between(ask);
      if (!stuck) replicas = wanted;
      return wanted;
    });
  return { ask, run };
}

/** One that has had a steady load for a whole window. */
function steadyAt(pods, changes = {}) {
  const revision = revisionWith(pods, changes);
  expect(revision.run(61, pods * 10).at(-1)).toBe(pods);
  return revision;
}

const times = (count, value) => Array(count).fill(value);

describe("load", () => {
  test.each([
    [0.001, {}, 1],
    [10, {}, 1],
    [10.1, {}, 2],
    [2.1, { target: 0.7 }, 3],
    [10, { metric: "rps" }, 5],
    [30, { aggregation: "weightedExponential" }, 3],
    [1, { activationScale: 3 }, 3],
    [50, { activationScale: 3 }, 5],
  ])("a steady %d with %j needs %d pods", (load, changes, pods) => {
    expect(revisionWith(0, changes).run(130, load)).toEqual(times(130, pods));
  });

  test("a rise below the panic threshold is followed over the stable window", () => {
    const decisions = steadyAt(4).run(60, 60);
    expect(decisions).toEqual([...times(30, 5), ...times(30, 6)]);
  });

  test("the last pod is wanted until the last request has left the window", () => {
    expect(steadyAt(1).run(61, 0)).toEqual([...times(59, 1), 0, 0]);
  });

  test("weighted averages follow a change sooner", () => {
    expect(steadyAt(8, { aggregation: "weightedExponential" }).run(4, 0)).toEqual([7, 6, 5, 4]);
    expect(steadyAt(8).run(4, 0)).toEqual([8, 8, 8, 8]);
  });

  test("a late sample counts for as long as it lasted", () => {
    expect(steadyAt(1, NO_PANIC).run(1, 310, { tickMs: 4000 })).toEqual([3]);
  });
});

describe("from zero", () => {
  test("an open request asks for a pod before any sample, and for the activation scale", () => {
    expect([revisionWith(0).ask(0), revisionWith(0).ask(500)]).toEqual([0, 1]);
    expect(revisionWith(0, { activationScale: 3 }).ask(1)).toBe(3);
  });

  test("a burst is seen at full height, however long the rest before it", () => {
    const revision = steadyAt(1);
    expect(revision.run(200, 0).at(-1)).toBe(0);
    expect(revision.run(1, 100)).toEqual([10]);
  });

  test("whereas an idle pod's seconds count", () => {
    const revision = revisionWith(1);
    revision.run(200, 0, { stuck: true });
    expect(revision.run(1, 100)).toEqual([2]);
  });
});

describe("panic", () => {
  test("a burst is followed over the panic window", () => {
    expect(steadyAt(1).run(6, 70, { stuck: true })).toEqual([2, 3, 4, 5, 6, 7]);
  });

  test("no pod goes until a stable window after the threshold was last crossed", () => {
    const revision = revisionWith(0);
    expect(revision.run(1, 100)).toEqual([10]);
    expect(revision.run(65, 0)).toEqual([...times(60, 10), 5, 2, 1, 0, 0]);
  });
});

describe("limits", () => {
  test("growth is a multiple of the ready pods, and at least one pod", () => {
    expect(revisionWith(0, { maxScaleUpRate: 3 }).run(4, 500)).toEqual([3, 9, 27, 50]);
    expect(revisionWith(1, { maxScaleUpRate: 1.1 }).run(3, 500)).toEqual([2, 3, 4]);
  });

  test("a delay holds each decision for its length", () => {
    const [prompt, delayed] = [0, 30_000].map((scaleDownDelayMs) =>
      steadyAt(6, { scaleDownDelayMs, maxScaleDownRate: 1000 }).run(100, 0),
    );
    expect(delayed).toEqual([...times(29, 6), ...prompt.slice(0, -29)]);
  });

  test("a delay does not hold back a rise", () => {
    expect(steadyAt(1, { scaleDownDelayMs: 30_000 }).run(1, 550)).toEqual([10]);
  });

  test("an unreachable Revision has no hold, rate limit or delay", () => {
    const revision = revisionWith(8, { reachable: false, scaleDownDelayMs: 600_000 });
    expect([revision.ask(0), revision.ask(1)]).toEqual([0, 1]);
    expect(revision.run(61, 80).at(-1)).toBe(8);
    expect(revision.run(60, 0, { stuck: true, complete: false }).at(-1)).toBe(0);
  });
});

describe("missing metrics", () => {
  test("after a restart no pod goes for a whole window", () => {
    const revision = revisionWith(7);
    expect(revision.ask()).toBe(7);
    expect(revision.run(62, 0)).toEqual([...times(59, 7), 3, 1, 0]);
  });

  test("an incomplete sample starts the wait again", () => {
    const revision = steadyAt(4);
    expect(revision.run(100, 0, { complete: false })).toEqual(times(100, 4));
    expect(revision.run(60, 0)).toEqual([...times(59, 4), 2]);
  });

  test("so does a long silence, even before it ends", () => {
    const revision = steadyAt(4);
    revision.run(60, 0, { stuck: true });
    expect([revision.ask(0, 2000), revision.ask(0, 30_000)]).toEqual([2, 4]);
    expect(revision.run(1, 0, { tickMs: 120_000 })).toEqual([4]);
  });

  test("and a clock that is set back", () => {
    const revision = steadyAt(4);
    expect(revision.run(1, 0, { tickMs: -600_000 })).toEqual([4]);
    expect(revision.run(60, 0)).toEqual([...times(59, 4), 2]);
  });

  test("pods are still added", () => {
    expect(revisionWith(2).run(1, 90, { complete: false })).toEqual([9]);
  });
});

test("asking between samples changes no later answer", () => {
  const decisions = (between) => {
    const revision = revisionWith(0, { scaleDownDelayMs: 10_000 });
    return [100, 40, 5, 0, 0, 30].flatMap((load) => revision.run(50, load, { between }));
  };
  const pester = (ask) => {
    for (const ready of [0, 1, 50]) ask(3, 500, { ready, replicas: ready });
  };
  expect(decisions(pester)).toEqual(decisions(() => {}));
});
