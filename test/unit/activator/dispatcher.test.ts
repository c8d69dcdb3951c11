import { afterEach, describe, expect, test, vi } from "vitest";
import { shareOf } from "../../../infra/dataplane/activator/shares.ts";
import { APP, idFor, KEY, member, newDispatcher, pod, revision, send } from "./lanes.ts";

afterEach(() => void vi.useRealTimers());

/** This replica is "a". Any others have claimed nothing. */
function serving(limit, pods, { members = [member("a")], ...options } = {}) {
  const dispatcher = newDispatcher(options);
  dispatcher.setMembers(members, idFor("a"));
  dispatcher.setRevision(KEY, revision(limit));
  const setPod = (facts) => {
    dispatcher.setPod(KEY, facts.uid, facts);
    dispatcher.grant(Number.POSITIVE_INFINITY, []);
  };
  for (const facts of pods) setPod(facts);
  const sendMany = (count) => Array.from({ length: count }, () => send(dispatcher));
  return { dispatcher, setPod, sendMany };
}
const placesOf = (requests) => requests.map(({ at, refused }) => at ?? refused ?? "waiting");

describe("holding requests", () => {
  test("at zero they wait, ask for a pod once, and start when it is ready", () => {
    const onStarved = vi.fn();
    const { setPod, sendMany } = serving(0, [], { onStarved });
    const requests = sendMany(3);
    expect(onStarved).toHaveBeenCalledTimes(1);
    setPod(pod("p", { ready: false }));
    expect(placesOf(requests)).toEqual(["waiting", "waiting", "waiting"]);
    setPod(pod("p"));
    expect(placesOf(requests)).toEqual(["p", "p", "p"]);
  });

  test("a Revision that does not exist is unknown, though its pods linger", () => {
    const { dispatcher } = serving(0, [pod("p")]);
    expect(send(dispatcher, { to: { ...APP, namespace: "other" } }).refused).toBe("unknown");
    dispatcher.setRevision(KEY, undefined);
    expect([dispatcher.recognizes(APP, "revision"), send(dispatcher).refused]).toEqual([false, "unknown"]);
    dispatcher.setPod(KEY, "p", undefined);
    expect(dispatcher.lane(KEY)).toBeUndefined();
  });

  test("a Revision is recognized only by its own UID", () => {
    const { dispatcher } = serving(0, []);
    const guesses = ["revision", "revisiom", "rev", ""];
    expect(guesses.filter((uid) => dispatcher.recognizes(APP, uid))).toEqual(["revision"]);
    expect(guesses.filter((uid) => dispatcher.recognizes({ ...APP, name: "absent" }, uid))).toEqual([]);
  });

  test("those that wait for a Revision are turned away when it is deleted", () => {
    const { dispatcher, sendMany } = serving(0, []);
    const requests = sendMany(2);
    dispatcher.setRevision(KEY, undefined);
    expect([placesOf(requests), dispatcher.totals.waiting]).toEqual([["nowhere", "nowhere"], 0]);
  });

  test.for([{ retiring: true }, { deleted: true }, { ip: undefined }, { revisionUid: "an earlier one" }])(
    "a pod with %o gets none",
    (facts) => expect(placesOf(serving(0, [pod("p", facts)]).sendMany(1))).toEqual(["waiting"]),
  );

  test("past the room there is a refusal, and a client that leaves frees its place", () => {
    const { dispatcher, sendMany } = serving(0, [], { room: 4 });
    const requests = sendMany(3);
    expect(placesOf(requests)).toEqual(["waiting", "waiting", "full"]);
    requests[0].end();
    requests[0].end();
    expect(placesOf(sendMany(2))).toEqual(["waiting", "full"]);
    expect(dispatcher.totals).toEqual({ waiting: 2, open: 2, requests: 5, refused: 2 });
  });

  test("a Revision leaves room for the rest of its namespace, and a namespace for the others", () => {
    const { dispatcher } = serving(0, [], { room: 90 });
    const fill = (namespace, name) => {
      dispatcher.setRevision(`${namespace}/${name}`, revision(0, name));
      const requests = Array.from({ length: 90 }, () => send(dispatcher, { to: { namespace, name } }));
      return requests.filter(({ refused }) => !refused).length;
    };
    expect(["a", "b", "c", "d"].map((name) => fill("hog", name))).toEqual([45, 12, 3, 1]);
    expect(fill("hog-not", "a")).toBe(15);
  });

  test("with no room at all, a warm Revision is still served and a cold one still woken", () => {
    const onStarved = vi.fn();
    const { dispatcher, sendMany } = serving(0, [pod("p")], { room: 0, onStarved });
    dispatcher.setRevision("default/cold", revision(0, "cold"));
    const cold = [1, 2].map(() => send(dispatcher, { to: { ...APP, name: "cold" } }));
    expect(placesOf([...cold, ...sendMany(2)])).toEqual(["waiting", "full", "p", "p"]);
    expect(onStarved).toHaveBeenCalledTimes(1);
  });

  test("with no room at all, a request that another replica can take is passed on", () => {
    const { dispatcher, sendMany } = serving(1, [pod("p")], { room: 0, members: [member("a", true), member("b")] });
    const resting = send(dispatcher, { hops: 9 });
    expect(placesOf([resting, ...sendMany(2)])).toEqual(["waiting", "b", "b"]);
    resting.end();
  });

  test("the longest timeout is that of an open request, even if its Revision has gone", () => {
    const { dispatcher, sendMany } = serving(0, [pod("p")]);
    dispatcher.setRevision("default/slow", revision(0, "slow", 600_000));
    expect(dispatcher.longestTimeoutMs()).toBeUndefined();
    sendMany(1);
    const slow = send(dispatcher, { to: { ...APP, name: "slow" } });
    dispatcher.setRevision("default/slow", undefined);
    expect(dispatcher.longestTimeoutMs()).toBe(600_000);
    slow.end();
    expect(dispatcher.longestTimeoutMs()).toBe(1000);
  });

  test("a starting pod that passes its probe is used before the kubelet says so, but not for ever", async () => {
    vi.useFakeTimers();
    const probe = vi.fn(async () => true);
    const { sendMany } = serving(0, [pod("p", { ready: false, checks: [{ port: 8080 }] })], { probe });
    expect(probe).not.toHaveBeenCalled();
    const requests = sendMany(1);
    await vi.advanceTimersByTimeAsync(0);
    expect(placesOf(requests)).toEqual(["p"]);
    probe.mockReturnValue(new Promise(() => {}));
    await vi.advanceTimersByTimeAsync(5000);
    expect(placesOf(sendMany(1))).toEqual(["waiting"]);
  });
});

describe("choosing a pod", () => {
  test("the least loaded one is taken", () => {
    const { setPod, sendMany } = serving(0, [pod("old")]);
    sendMany(3);
    setPod(pod("new"));
    expect(placesOf(sendMany(3))).toEqual(["new", "new", "new"]);
    expect(placesOf(sendMany(2)).sort()).toEqual(["new", "old"]);
  });

  test("idle pods take turns", () => {
    const { sendMany } = serving(0, [pod("p"), pod("q"), pod("r")]);
    const used = Array.from({ length: 3 }, () => {
      const [request] = sendMany(1);
      request.end();
      return request.at;
    });
    expect(used.sort()).toEqual(["p", "q", "r"]);
  });

  test("the limit holds, and the rest follow in order", () => {
    const requests = serving(2, [pod("p")]).sendMany(4);
    expect(placesOf(requests)).toEqual(["p", "p", "waiting", "waiting"]);
    requests[1].end();
    expect(placesOf(requests.slice(2))).toEqual(["p", "waiting"]);
  });

  test("a pod that cannot be connected to is left alone for a moment", () => {
    vi.useFakeTimers();
    const [request] = serving(1, [pod("p")]).sendMany(1);
    request.again();
    expect(request.at).toBeUndefined();
    vi.advanceTimersByTime(200);
    expect(request.at).toBe("p");
  });

  test("a tunnel holds a retiring pod, but not a deleted one, which must hear SIGTERM to close it", () => {
    const { dispatcher, setPod } = serving(0, [pod("p")]);
    const [tunnel, request] = [0, 1].map(() => dispatcher.enter(APP, { protocol: "http1", hops: 0 }));
    for (const place of [tunnel, request]) place.wait(() => {});
    tunnel.upgrade();
    const drainedAs = (facts) => {
      setPod(pod("p", facts));
      return dispatcher.standing().drained;
    };
    expect(drainedAs({ deleted: true })).toEqual([]);
    request.leave();
    expect([drainedAs({ retiring: true }), drainedAs({ deleted: true })]).toEqual([[], ["p"]]);
    tunnel.leave();
    expect(drainedAs({ deleted: true })).toEqual(["p"]);
  });

  test.for([{ retiring: true }, { deleted: true }])(
    "a pod with %o is drained once its last request has ended",
    (facts) => {
      const { dispatcher, setPod, sendMany } = serving(0, [pod("p")]);
      const [request] = sendMany(1);
      setPod(pod("p", facts));
      expect(dispatcher.deletedPods().map(({ uid }) => uid)).toEqual(facts.deleted ? ["p"] : []);
      expect(dispatcher.standing().drained).toEqual([]);
      request.end();
      expect(dispatcher.standing().drained).toEqual(["p"]);
    },
  );
});

describe("sharing a limit", () => {
  const both = [member("a"), member("b")];

  test("shares add up to the limit on each pod, and differ by one at most in all", () => {
    const upTo = (count) => Array.from({ length: count }, (_, index) => index);
    const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
    for (const limit of [1, 2, 3, 7, 100]) {
      for (const replicas of [1, 2, 3, 5]) {
        const table = upTo(replicas).map((replica) => upTo(7).map((pod) => shareOf(limit, replicas, replica, pod)));
        for (const pod of upTo(7)) expect(sum(table.map((shares) => shares[pod]))).toBe(limit);
        expect(Math.max(...table.map(sum)) - Math.min(...table.map(sum))).toBeLessThanOrEqual(1);
      }
    }
  });

  test("each replica uses its half", () => {
    expect(placesOf(serving(4, [pod("p")], { members: both }).sendMany(3))).toEqual(["p", "p", "waiting"]);
  });

  test("a share is not used while another replica still claims it", () => {
    const { dispatcher, sendMany } = serving(4, [pod("p")], { members: both });
    dispatcher.grant(Number.POSITIVE_INFINITY, [{ claims: { p: 3 } }]);
    const requests = sendMany(2);
    expect(placesOf(requests)).toEqual(["p", "waiting"]);
    dispatcher.grant(Number.POSITIVE_INFINITY, [{ claims: { p: 2 } }]);
    expect(placesOf(requests)).toEqual(["p", "p"]);
  });

  test("a draining replica passes new requests on, and claims what it still has", () => {
    const { dispatcher, sendMany } = serving(4, [pod("p")], { members: both });
    sendMany(1);
    dispatcher.setMembers([member("a", true), member("b")], idFor("a"));
    expect(placesOf(sendMany(9))).toEqual(Array(9).fill("b"));
    expect(dispatcher.standing()).toMatchObject({ claims: { p: 1 }, loads: { [KEY]: { requests: 10, open: 1 } } });
    expect(send(dispatcher, { hops: 3 }).at).toBeUndefined();
  });

  test("a request that has been passed on many times rests, ever longer, but is not left where no share will come", () => {
    vi.useFakeTimers();
    const { dispatcher } = serving(1, [pod("p")], { members: [member("a", true), member("b")] });
    const requests = [2, 3, 5].map((hops) => send(dispatcher, { hops }));
    expect(placesOf(requests)).toEqual(["b", "waiting", "waiting"]);
    vi.advanceTimersByTime(100);
    expect(placesOf(requests)).toEqual(["b", "b", "waiting"]);
    vi.advanceTimersByTime(300);
    expect(placesOf(requests)).toEqual(["b", "b", "b"]);
  });

  test("the last replica keeps the whole limit while it drains", () => {
    expect(placesOf(serving(1, [pod("p")], { members: [member("a", true)] }).sendMany(1))).toEqual(["p"]);
  });

  test("a replica with the smaller share passes on the difference", () => {
    const places = ["a0", "b"].map((peer) => {
      const members = peer === "b" ? both : [member(peer), member("a")];
      return placesOf(serving(3, [pod("p")], { members }).sendMany(3)).map((at) => (at === peer ? "peer" : at));
    });
    expect(places.sort()).toEqual([
      ["p", "p", "waiting"],
      ["p", "peer", "waiting"],
    ]);
  });
});
