import { setImmediate as nextTurn } from "node:timers/promises";
import { afterEach, describe, expect, test, vi } from "vitest";
import { Fleet } from "../../../infra/dataplane/activator/fleet.ts";
import { idOf, membersIn, subsetsFor } from "../../../infra/dataplane/activator/members.ts";
import { Tally } from "../../../infra/dataplane/activator/tally.ts";
import { quietLog } from "../../support/table.ts";
import { idFor, KEY, member, newDispatcher, pod, revision, send } from "./lanes.ts";

afterEach(() => void vi.useRealTimers());

const NOTHING = { loads: {}, claims: {}, drained: [] };
const reportOf = (load) => ({ ...NOTHING, version: 1, members: [], loads: load ? { [KEY]: load } : {} });

function replica(ip, members, read, dispatcher = newDispatcher()) {
  const roster = {
    members,
    find: (id) => roster.members?.find((listed) => idOf(listed) === id),
    put: vi.fn(async () => {}),
  };
  const onAgreement = vi.fn((askedAt, others) => dispatcher.grant(askedAt, others));
  const standing = () => dispatcher.standing();
  const fleet = new Fleet({ self: member(ip), roster, standing, read, onAgreement, onRound() {}, log: quietLog });
  return { ip, fleet, roster, dispatcher, onAgreement };
}

test("members come back from Endpoints as they went in", () => {
  const members = [
    member("10.0.0.1"),
    member("10.0.0.2", true),
    { ...member("10.0.0.3"), ports: { http1: 1, h2c: 2, peers: 3 } },
  ];
  expect(subsetsFor(members)).toHaveLength(2);
  expect(membersIn({ subsets: subsetsFor(members.toReversed()) })).toEqual(members);
  expect(membersIn({ subsets: [{ addresses: [{ ip: "10.0.0.9" }], ports: [{ name: "http", port: 8012 }] }] })).toEqual(
    [],
  );
});

describe("the roster", () => {
  const both = [member("a"), member("b")];

  test("a replica that refuses connections is struck off at once", async () => {
    const refusal = Object.assign(new Error("refused"), { code: "ECONNREFUSED" });
    const { fleet, roster, onAgreement } = replica("a", both, () => Promise.reject(refusal));
    await fleet.exchange();
    expect(roster.put.mock.calls).toEqual([[idFor("b"), undefined]]);
    expect([fleet.complete, onAgreement.mock.calls]).toEqual([false, []]);
  });

  test.each([
    ["ECONNREFUSED", 1],
    ["ECONNRESET", 0],
  ])("one that resets a connection is asked once more before the next second (%s)", async (code, strikes) => {
    vi.useFakeTimers();
    const read = vi.fn().mockRejectedValue(Object.assign(new Error("gone"), { code }));
    read.mockRejectedValueOnce(Object.assign(new Error("going"), { code: "ECONNRESET" }));
    const { fleet, roster } = replica("a", both, read);
    await fleet.exchange();
    await vi.advanceTimersByTimeAsync(500);
    expect([read.mock.calls.length, roster.put.mock.calls.length]).toEqual([2, strikes]);
  });

  test("a silent one is given time", async () => {
    vi.useFakeTimers();
    const { fleet, roster } = replica("a", both, () => Promise.reject(new Error("timed out")));
    await fleet.exchange();
    expect(roster.put).not.toHaveBeenCalled();
    vi.advanceTimersByTime(6000);
    await fleet.exchange();
    expect(roster.put.mock.calls).toEqual([[idFor("b"), undefined]]);
  });

  test("a replica that was struck off lists itself again, and takes no share until the others know of it", async () => {
    const { fleet, roster, onAgreement } = replica("a", [member("b")], async () => reportOf());
    await fleet.exchange();
    expect([roster.put.mock.calls, onAgreement.mock.calls]).toEqual([[[idFor("a"), member("a")]], []]);
  });

  test("a replica that has just listed itself as draining does not take that back", async () => {
    const { fleet, roster } = replica("a", [member("a", true), member("b")], async () => reportOf());
    await fleet.exchange();
    expect(roster.put).not.toHaveBeenCalled();
  });

  test("nobody brings back Endpoints that were deleted", async () => {
    const { fleet, roster } = replica("a", undefined);
    await fleet.exchange();
    expect(roster.put).not.toHaveBeenCalled();
  });
});

describe("the tally", () => {
  test("adds up what is new in each replica's totals", () => {
    const tally = new Tally();
    for (const id of ["a", "b"]) tally.add(id, reportOf({ requests: 500, busyMs: 9000, open: 1 }));
    tally.add("a", reportOf({ requests: 510, busyMs: 11_000, open: 2 }));
    tally.add("b", reportOf({ requests: 502, busyMs: 10_000, open: 1 }));
    tally.add("b", reportOf({ requests: 504, busyMs: 13_000, open: 3 }));
    expect([tally.take(2000).get(KEY), tally.open(KEY)]).toEqual([{ rps: 7, concurrency: 3 }, 5]);
    expect(tally.take(1000).size).toBe(0);
    tally.keepOnly(["a"]);
    expect(tally.open(KEY)).toBe(2);
  });

  test("remembers for a minute what only a replica that has gone was serving", () => {
    const tally = new Tally();
    tally.add("a", reportOf());
    tally.add("b", reportOf({ requests: 1, busyMs: 1, open: 1 }));
    for (const _round of [1, 2]) tally.keepOnly(["a"]);
    expect([[...tally.recent()], tally.open(KEY)]).toEqual([[KEY], 0]);
    tally.take(59_000);
    expect([...tally.recent()]).toEqual([KEY]);
    tally.take(1000);
    expect([...tally.recent()]).toEqual([]);
  });

  test("totals that start again count whole", () => {
    const tally = new Tally();
    tally.add("a", reportOf({ requests: 500, busyMs: 9000, open: 0 }));
    tally.add("a", reportOf({ requests: 2, busyMs: 100, open: 0 }));
    expect(tally.take(1000).get(KEY)).toEqual({ rps: 2, concurrency: 0.1 });
  });

  test("a pod is drained only when every replica says so", () => {
    const tally = new Tally();
    tally.add("a", { ...reportOf(), drained: ["p", "q"] });
    tally.add("b", { ...reportOf(), drained: ["q"] });
    expect(["p", "q"].map((uid) => tally.isDrained(uid))).toEqual([false, true]);
  });
});

/** Replicas join, drain and return, pods come and go, and each replica hears of it all in its own time. */
async function churn(seed) {
  let state = seed * 7919;
  const below = (count) => {
    state = (state * 48_271) % 2_147_483_647;
    return state % count;
  };
  const limit = 1 + below(3);
  const mail = [];
  const later = () => new Promise((resolve) => mail.push(resolve));
  const [rosters, podLists] = [[[]], [[pod("p0")]]];
  const replicas = [];
  let requests = [];
  let [served, worst] = [0, 0];

  const read = async ({ ip }) => {
    await later();
    const answer = replicas.find((other) => other.ip === ip).fleet.report();
    await later();
    return answer;
  };
  const hear = (one, rosterAt, podsAt) => {
    if (rosterAt !== one.rosterAt) {
      one.roster.members = rosters[rosterAt];
      one.dispatcher.setMembers(one.roster.members, idFor(one.ip));
    }
    for (const facts of podLists[one.podsAt] ?? [])
      if (!podLists[podsAt].includes(facts)) one.dispatcher.setPod(KEY, facts.uid, { ...facts, deleted: true });
    for (const facts of podLists[podsAt]) one.dispatcher.setPod(KEY, facts.uid, facts);
    Object.assign(one, { rosterAt, podsAt });
  };
  const join = () => {
    const one = replica(`r${below(1000)}-${replicas.length}`, [], read);
    rosters.push([...rosters.at(-1), member(one.ip)].sort((a, b) => (a.ip < b.ip ? -1 : 1)));
    one.dispatcher.setRevision(KEY, revision(limit));
    replicas.push(one);
    hear(one, rosters.length - 1, podLists.length - 1);
  };
  join();

  const moves = [
    [1, () => replicas.length < 3 && join()],
    [3, (one) => rosters.push(rosters.at(-1).map((m) => (m.ip === one.ip ? member(m.ip, !m.draining) : m)))],
    [1, (_one, step) => podLists.push([...podLists.at(-1).slice(-1), pod(`p${step}`, { createdAt: step })])],
    [
      8,
      (one) => hear(one, Math.min(one.rosterAt + 1, rosters.length - 1), Math.min(one.podsAt + 1, podLists.length - 1)),
    ],
    [8, (one) => one.fleet.exchange()],
    [24, () => mail.splice(below(mail.length || 1), 1)[0]?.()],
    [8, (one) => requests.push(send(one.dispatcher, { hops: 3 }))],
    [
      4,
      () => {
        const started = requests.filter(({ at }) => at);
        const done = started[below(started.length || 1)];
        requests = requests.filter((request) => request !== done);
        done?.end();
        served += done ? 1 : 0;
      },
    ],
  ].flatMap(([weight, move]) => Array(weight).fill(move));

  for (let step = 1; step < 600; step++) {
    void moves[below(moves.length)](replicas[below(replicas.length)], step);
    await nextTurn();
    for (const { at } of requests.filter(({ at }) => at))
      worst = Math.max(worst, requests.filter((other) => other.at === at).length);
  }
  return { excess: worst - limit, served };
}

test("however replicas' views and answers are delayed, no pod ever has more than its limit", async () => {
  // Or a slow run would end the requests' rest, and those passed to a replica would count as a pod's.
  vi.useFakeTimers({ toFake: ["setTimeout"] });
  let served = 0;
  for (let seed = 1; seed <= 60; seed++) {
    const outcome = await churn(seed);
    expect(outcome.excess, `seed ${seed}`).toBeLessThanOrEqual(0);
    served += outcome.served;
  }
  expect(served).toBeGreaterThan(1000);
});
