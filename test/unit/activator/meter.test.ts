import { expect, test } from "vitest";
import { LoadMeter } from "../../../infra/dataplane/activator/meter.ts";
import { parseSettings } from "../../../shared/config/settings.ts";
import { scalingPolicy } from "../../../shared/serving/scaling/policy.ts";
import { APP, KEY } from "./lanes.ts";

const autoscaler = { metadata: { ...APP, uid: "first" }, spec: { reachability: "Reachable" } };
const policy = scalingPolicy(autoscaler, parseSettings().autoscaler);

function metered() {
  const world = { now: 0, open: 0, drained: [], lane: { retiring: [], hasUsablePod: false }, wakes: [] };
  const meter = new LoadMeter({
    tally: {
      open: () => world.open,
      busy: () => new Set(world.open ? [KEY] : []),
      isDrained: (uid) => world.drained.includes(uid),
    },
    lane: () => world.lane,
    wake: (key) => world.wakes.push(key),
    now: () => world.now,
  });
  const pass = (seconds, complete = true) => {
    for (let second = 0; second < seconds; second++) {
      world.now += 1000;
      meter.record(new Map(), complete);
    }
  };
  const read = (pods, object = autoscaler) => meter.read(object, policy, { ready: pods, replicas: pods });
  return { world, meter, pass, read };
}

test("a request at zero wakes the autoscaler once, without waiting for the next second", () => {
  const { world, meter, pass, read } = metered();
  read(0);
  pass(100);
  expect(world.wakes).toEqual([]);
  world.open = 1;
  meter.reviewStarved();
  meter.reviewStarved();
  expect([world.wakes, read(0).wanted]).toEqual([[KEY], 1]);
});

test("it is woken again each second for as long as that request has no pod coming", () => {
  const { world, pass, read } = metered();
  world.open = 1;
  read(0);
  pass(2);
  read(1);
  pass(2);
  expect(world.wakes).toEqual([KEY, KEY]);
});

test("a request wakes an autoscaler that a new leader has not come to yet", () => {
  const { world, meter } = metered();
  world.open = 1;
  meter.reviewStarved();
  expect(world.wakes).toEqual([KEY]);
});

test("the scale is held until a whole window has every replica's counts", () => {
  const { world, pass, read } = metered();
  read(7);
  pass(100, false);
  pass(59);
  expect([world.wakes, read(7).wanted]).toEqual([[], 7]);
  pass(1);
  expect([world.wakes, read(7).wanted]).toEqual([[KEY], 3]);
  expect(read(7, { metadata: { ...APP, uid: "second" } }).wanted).toBe(7);
});

test("a pod that has drained wakes it", () => {
  const { world, pass, read } = metered();
  world.lane.retiring = ["p", "q"];
  read(3);
  pass(1);
  world.drained = ["q"];
  pass(1);
  expect([world.wakes, read(3)]).toEqual([[KEY], { wanted: 3, retiring: ["p", "q"], drained: ["q"] }]);
});
