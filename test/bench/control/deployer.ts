import PQueue from "p-queue";
import { poll } from "../../../infra/platform/waiting.ts";
import { conditionOf, isReady } from "../../../shared/api/conditions.ts";
import { Deployment } from "../../../shared/api/kubernetes.ts";
import { Service } from "../../../shared/api/serving.ts";
import { follow, type Surroundings } from "./stand-ins.ts";

export const NAMESPACE = "default";
const PATIENCE_MS = 60_000;
const PATIENCE_FOR_EACH_MS = 2000;
const CREATES_AT_ONCE = 16;

/** Names have one length, so that bytes can be compared. */
export const nameOf = (number: number): string => `app-${String(number).padStart(5, "0")}`;

/** The user. Each time runs from before the request until a watch shows the Service Ready. */
export class Deployer {
  readonly #around: Surroundings;
  readonly #awaited = new Map<string, { generation: number; ready(): void; last?: object }>();
  #made = 0;
  #removed = 0;

  constructor(around: Surroundings) {
    this.#around = around;
  }

  static async start(around: Surroundings): Promise<Deployer> {
    const deployer = new Deployer(around);
    await follow(around, { kind: Service }, (service) => {
      const awaited = deployer.#awaited.get(service.metadata.name);
      if (awaited) awaited.last = conditionOf(service);
      if (awaited?.generation === service.metadata.generation && isReady(service)) awaited.ready();
    });
    return deployer;
  }

  newName(): string {
    return nameOf(++this.#made);
  }

  create(name = this.newName(), pods = 0): Promise<number> {
    return this.#timed(name, 1, () => this.#submit(name, pods));
  }

  async update(name: string): Promise<number> {
    const service = await this.#around.api.get(Service, NAMESPACE, name);
    service.spec.template.spec.containers[0].image = `dev.local/app:${service.metadata.generation + 1}`;
    return this.#timed(name, service.metadata.generation + 1, () => this.#around.api.update(Service, service));
  }

  async createAtOnce(count: number): Promise<number> {
    const requests = new PQueue({ concurrency: CREATES_AT_ONCE });
    const names = Array.from({ length: count }, () => this.newName());
    const times = names.map((name) => this.#timed(name, 1, () => requests.add(() => this.#submit(name, 0)), count));
    return Math.max(...(await Promise.all(times)));
  }

  /** Adds Services, so many at a time, until the namespace has `total`. */
  async fillTo(total: number, atOnce: number): Promise<void> {
    const missing = total - (this.#made - this.#removed);
    await new PQueue({ concurrency: atOnce }).addAll(Array.from({ length: missing }, () => () => this.create()));
  }

  async remove(names: string[]): Promise<void> {
    const { api } = this.#around;
    this.#removed += names.length;
    for (const name of names) await api.delete(Service, { metadata: { namespace: NAMESPACE, name } });
    const hasGone = async (name) => !(await api.get(Deployment, NAMESPACE, `${name}-00001-deployment`));
    for (const name of names) if (!(await poll(60_000, () => hasGone(name)))) throw new Error(`${name} did not go.`);
  }

  #submit(name: string, pods: number): Promise<unknown> {
    const annotations = { "autoscaling.knative.dev/initial-scale": String(pods) };
    const template = { metadata: { annotations }, spec: { containers: [{ image: "dev.local/app:1" }] } };
    return this.#around.api.create(Service, { metadata: { namespace: NAMESPACE, name }, spec: { template } });
  }

  async #timed(name: string, generation: number, request: () => Promise<unknown>, among = 1): Promise<number> {
    const patienceMs = PATIENCE_MS + among * PATIENCE_FOR_EACH_MS;
    const began = performance.now();
    let limit: NodeJS.Timeout;
    const ready = new Promise<void>((resolve, reject) => {
      const awaited = { generation, ready: resolve, last: undefined };
      this.#awaited.set(name, awaited);
      limit = setTimeout(() => reject(new Error(`${name} is not Ready: ${JSON.stringify(awaited.last)}`)), patienceMs);
    });
    try {
      await Promise.all([request(), ready]);
      return performance.now() - began;
    } finally {
      clearTimeout(limit);
      this.#awaited.delete(name);
    }
  }
}
