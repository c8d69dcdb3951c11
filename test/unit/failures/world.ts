// The real functions, trigger table and retry policy on the in-memory cluster, one pass at a time on a virtual clock.
// Nothing sweeps unless a test says so, so whatever heals here was woken by an event or by its own timer.
import { expect } from "vitest";
import { QUEUED_FUNCTIONS } from "../../../functions/catalog.ts";
import { MemoryCluster } from "../../../infra/fakes/memory/cluster.ts";
import { simulatedDeployments, simulatedEndpoints } from "../../../infra/fakes/simulated/controllers.ts";
import { configureSimulatedGateway, simulatedGateway } from "../../../infra/fakes/simulated/gateway.ts";
import { simulatedKubelet } from "../../../infra/fakes/simulated/kubelet.ts";
import { conditionOf } from "../../../shared/api/conditions.ts";
import { RECONCILERS } from "../../../shared/api/kinds.ts";
import { standalone } from "../../../shared/config/profile.ts";
import { CONFIG_KEY, keyText, sweepKey } from "../../../shared/events/keys.ts";
import { messageFor } from "../../../shared/events/message.ts";
import { keysFor, TRIGGERS } from "../../../shared/events/triggers.ts";
import { dispatch } from "../../../shared/reconcile/dispatch.ts";
import { activatorEndpoints, configMap, KINDS, kindName, NAMESPACE, NOW } from "../../support/objects.ts";
import { edit, quietLog } from "../../support/table.ts";

const CLUSTER = "test";
const MOST_STEPS = 50_000;
const VERBS = {
  get: "get",
  list: "list",
  create: "create",
  update: "update",
  updateStatus: "status",
  delete: "delete",
};

/** The fields of a Service or a Configuration with this image, and these annotations and fields in its template. */
export const running = (image, annotations?, spec?) => ({
  spec: { template: { metadata: { annotations }, spec: { containers: [{ image }], ...spec } } },
});
export const sending = (...traffic) => ({ spec: { traffic } });

export interface WorldOptions {
  /** Default standalone. */
  profile?: object;
  registry?: object;
  /** With one, an activator is listed too. */
  meter?: object;
  /** As MemoryCluster's. */
  admit?: (kind: object, object: object, old: object | undefined) => Promise<object>;
  /** Statuses are put off, as in a real cluster, so a test must move the clock to see them. */
  patient?: boolean;
  /** The data of ConfigMaps, by name. */
  settings?: Record<string, Record<string, string>>;
}

export async function startWorld(options: WorldOptions = {}) {
  const world = new World(options);
  await configureSimulatedGateway(world.cluster);
  if (options.meter) world.cluster.seed(KINDS.Endpoints, activatorEndpoints());
  for (const [name, data] of Object.entries(options.settings ?? {})) await world.configure(name, data);
  await world.settle();
  return world;
}

/** A subject reads "Kind name", and a call "verb Kind name", as in the tables. */
class World {
  now = NOW;
  cluster;
  /** What the functions talk to: the cluster, with faults and a record. */
  api;
  /** What `dispatch` is given. */
  host;
  /** Every call of a function, oldest first. */
  calls = [];
  /** The key of every pass, oldest first. */
  passes = [];
  deadLetters = [];
  /** Kubernetes' own parts, by name. A test may replace one. */
  simulators;
  #paused = new Set();
  #faults = new Set();
  #hooks = new Map();
  #live = new Map();
  #background = new Map();
  #timers = new Map();
  #changed = new Set();
  #seen = 0;

  constructor({ profile = standalone, registry, meter, admit, patient }: WorldOptions) {
    this.cluster = new MemoryCluster({ now: () => this.now, admit });
    this.simulators = {
      deployments: simulatedDeployments(this.cluster),
      kubelet: simulatedKubelet(this.cluster),
      endpoints: simulatedEndpoints(this.cluster),
      gateway: simulatedGateway(this.cluster),
    };
    this.api = Object.fromEntries(Object.keys(VERBS).map((verb) => [verb, (...args) => this.#call(verb, args)]));
    this.host = {
      clusters: new Map([[CLUSTER, { api: this.api, profile, registry, meter, timeless: !patient }]]),
      queue: {
        publish: async (deliveries) => {
          for (const delivery of deliveries) this.#enqueue(delivery);
        },
        setAside: async (letter) => void this.deadLetters.push(letter),
      },
      log: quietLog,
      now: () => this.now,
      random: () => 0.5,
    };
  }

  get(subject, namespace = NAMESPACE) {
    const [kind, name] = subject.split(" ");
    return this.cluster.get(KINDS[kind], namespace, name);
  }

  async names(kind) {
    return (await this.cluster.list(KINDS[kind], NAMESPACE)).map(({ metadata }) => metadata.name);
  }

  /** "Status Reason". */
  async state(subject, type = "Ready") {
    return stateOf(await this.get(subject), type);
  }

  async message(subject, type = "Ready") {
    return conditionOf(await this.get(subject), type)?.message;
  }

  /** Every stored version, oldest first. */
  versions(subject) {
    const [kind, name] = subject.split(" ");
    return this.cluster.history
      .filter((entry) => kindName(entry.kind) === kind && entry.object.metadata.name === name)
      .map(({ object }) => object);
  }

  /** What the gateway sends to each Revision. */
  async weights(host = "app.shop.example.com") {
    const { spec } = await this.get(`HTTPRoute ${host}`);
    return Object.fromEntries(spec.rules[0].backendRefs.map(({ name, weight }) => [name, weight]));
  }

  async replicas(revision) {
    return (await this.get(`Deployment ${revision}-deployment`)).spec.replicas;
  }

  // The next four each run all that follows from their change, while the clock stands still.
  async create(subject, fields = {}) {
    const [kind, name] = subject.split(" ");
    await this.cluster.create(KINDS[kind], { ...fields, metadata: { namespace: NAMESPACE, name, ...fields.metadata } });
    await this.settle();
  }

  async edit(subject, patch) {
    await edit(this.cluster, subject, patch);
    await this.settle();
  }

  async delete(subject) {
    await this.cluster.delete(KINDS[subject.split(" ")[0]], await this.get(subject));
    await this.settle();
  }

  async configure(name, data) {
    const existing = await this.get(`ConfigMap ${name}`, "knative-serving");
    await (existing
      ? this.cluster.update(KINDS.ConfigMap, { ...existing, data })
      : this.cluster.create(KINDS.ConfigMap, configMap(name, data)));
    await this.settle();
  }

  /** Fails the calls that start with these words. Gives the function that ends the fault. */
  fail(words, error, times = Number.POSITIVE_INFINITY) {
    const fault = { words, error, times };
    this.#faults.add(fault);
    return () => void this.#faults.delete(fault);
  }

  /** Runs `hook` once, just before the first call that starts with these words. */
  before(words, hook) {
    this.#hooks.set(words, hook);
  }

  /** Holds back a simulator or a function, by name. Gives the function that lets it catch up. */
  pause(name) {
    this.#paused.add(name);
    return () => {
      this.#paused.delete(name);
      return this.settle();
    };
  }

  /** Queues a key, which reads "function name". */
  wake(text, namespace = NAMESPACE) {
    const [kind, name] = text.split(" ");
    this.#enqueue({ message: messageFor(CLUSTER, { kind, namespace, name }, "test") });
  }

  /** Runs one pass at once, past the queue and any pause. */
  run(text, namespace = NAMESPACE) {
    const [kind, name] = text.split(" ");
    return this.#deliver(messageFor(CLUSTER, { kind, namespace, name }, "test"));
  }

  sweep() {
    this.#enqueue({ message: messageFor(CLUSTER, sweepKey("everything"), "schedule"), background: true });
    return this.settle();
  }

  /** Moves the clock, with every timer and retry that falls due on the way. */
  async advance(seconds) {
    const end = this.now + seconds * 1000;
    for (;;) {
      await this.settle();
      const next = Math.min(...[...this.#timers.values()].map(({ due }) => due));
      this.now = Math.min(next, end);
      if (next > end) return;
      for (const [id, { due, delivery }] of [...this.#timers])
        if (due <= next && this.#timers.delete(id)) this.#enqueue(delivery);
    }
  }

  /** Runs until only timers are left. */
  async settle() {
    for (let steps = 0; await this.step(); steps++)
      if (steps > MOST_STEPS) throw new Error(`still busy: ${this.passes.slice(-10)}`);
  }

  /** One pass, or one round of a simulator. Gives whether there was anything to do. */
  async step() {
    this.#relay();
    if (await this.#runNext(this.#live)) return true;
    for (const name of this.#changed) {
      if (this.#paused.has(name)) continue;
      this.#changed.delete(name);
      await this.simulators[name].sync();
      return true;
    }
    return this.#runNext(this.#background);
  }

  /** Shows that no event was missed: a pass over every object finds nothing to write. */
  async expectConverged() {
    await this.settle();
    const start = this.calls.length;
    this.wake(`config ${CONFIG_KEY.name}`, CONFIG_KEY.namespace);
    for (const [name, kind] of RECONCILERS) {
      const wake = ({ metadata }) => this.wake(`${name} ${metadata.name}`, metadata.namespace);
      (await this.cluster.list(kind, undefined, {}, { unreadable: wake })).forEach(wake);
    }
    await this.settle();
    expect(this.calls.slice(start).filter((call) => !/^(get|list) /.test(call))).toEqual([]);
    expect(this.deadLetters).toEqual([]);
  }

  async #runNext(lane) {
    for (const [id, message] of lane) {
      if (this.#paused.has(message.kind)) continue;
      this.#live.delete(id);
      this.#background.delete(id);
      await this.#deliver(message);
      return true;
    }
    return false;
  }

  #deliver(message) {
    this.passes.push(keyText(message));
    return dispatch(this.host, QUEUED_FUNCTIONS[message.kind], message);
  }

  /** Merges as the embedded queue does: one waiting message for a key, and its earliest timer. */
  #enqueue({ message, delayMs, background }) {
    const id = keyText(message);
    const lane = background ? this.#background : this.#live;
    if (!delayMs) return void (lane.has(id) || lane.set(id, message));
    const due = this.now + delayMs;
    if (!(this.#timers.get(id)?.due <= due)) this.#timers.set(id, { due, delivery: { message, background } });
  }

  #relay() {
    const { history } = this.cluster;
    const start = history.findLastIndex(({ object }) => Number(object.metadata.resourceVersion) <= this.#seen) + 1;
    for (const { kind, type, object, before } of history.slice(start)) {
      this.#seen = Number(object.metadata.resourceVersion);
      for (const [name, { watches }] of Object.entries(this.simulators))
        if (watches.includes(kind)) this.#changed.add(name);
      const { metadata } = object;
      const change = {
        before: before && { metadata: before.metadata },
        after: type === "DELETED" ? undefined : { metadata },
      };
      const watching = TRIGGERS.filter(
        ({ kind: watched, namespace, label }) =>
          watched === kind && (!namespace || namespace === metadata.namespace) && (!label || metadata.labels?.[label]),
      );
      for (const key of watching.flatMap((trigger) => keysFor(trigger, change)))
        this.#enqueue({ message: messageFor(CLUSTER, key, "event") });
    }
  }

  async #call(verb, args) {
    const [kind, second, third] = args;
    const name = verb === "get" ? third : second?.metadata?.name;
    const call = [third?.dryRun ? "dry-run" : VERBS[verb], kindName(kind) ?? kind.kind, name].filter(Boolean).join(" ");
    const matches = (words) => `${call} `.startsWith(`${words} `);
    this.calls.push(call);
    for (const [words, hook] of this.#hooks) if (matches(words) && this.#hooks.delete(words)) await hook();
    for (const fault of this.#faults) if (matches(fault.words) && fault.times-- > 0) throw fault.error;
    return this.cluster[verb](...args);
  }
}

export function stateOf(object, type = "Ready") {
  const { status, reason } = conditionOf(object, type) ?? {};
  return status && [status, reason].filter(Boolean).join(" ");
}
