import type { Random } from "./random.ts";

/** How often each fault strikes, for each call, message, timer or change that it could strike. */
const RATES = {
  "crash before": 0.004,
  "crash after": 0.02,
  "lost answer": 0.03,
  "409": 0.03,
  "429": 0.005,
  "500": 0.005,
  timeout: 0.005,
  "slow read": 0.005,
  "slow write": 0.1,
  "dropped message": 0.03,
  "repeated message": 0.08,
  "late message": 0.05,
  "lost timer": 0.3,
  "repeated timer": 0.3,
  "relay restart": 0.01,
  "expired watch": 0.01,
};
export type Fault = keyof typeof RATES;
export const FAULTS = Object.keys(RATES) as Fault[];

const CALL_FAULTS: Fault[] = ["crash before", "429", "500", "timeout"];
/** A crash after a read leaves the same world as one before it, so only writes have both. */
export const READ_FAULTS: Fault[] = ["slow read", ...CALL_FAULTS];
export const WRITE_FAULTS: Fault[] = ["slow write", ...CALL_FAULTS, "crash after", "lost answer", "409"];

/** Chooses which of the faults that are possible now, if any, happens. */
export type Misfortune = (possible: readonly Fault[], pass?: object) => Fault | undefined;

export const NO_FAULTS: Misfortune = () => undefined;

export function randomFaults(enabled: readonly Fault[], random: Random): Misfortune {
  return (possible) => possible.find((fault) => enabled.includes(fault) && random.fraction() < RATES[fault]);
}

/**
 * Crashes at one point, counting from 0. Reads change nothing, so all crashes between two writes of a pass leave the
 * same cluster, and the points are the start of each pass and the end of each write.
 */
export class SingleCrash {
  struck = false;
  #pointsLeft: number;
  readonly #begun = new Set<object | undefined>();

  constructor(point: number) {
    this.#pointsLeft = point;
  }

  readonly misfortune: Misfortune = (possible, pass) => {
    const point = this.#begun.has(pass) ? "crash after" : "crash before";
    this.#begun.add(pass);
    if (!possible.includes(point) || this.#pointsLeft-- !== 0) return undefined;
    this.struck = true;
    return point;
  };
}
