import { parseDecimal } from "../util/text/numbers.ts";
import type { ConfigReader } from "./reader.ts";

const SECOND = 1000;
const HOUR = 3600 * SECOND;

/** How load becomes a number of pods. */
interface Tuning {
  enableScaleToZero: boolean;
  maxScaleUpRate: number;
  maxScaleDownRate: number;
  concurrencyTarget: number;
  /** The fraction of a pod's concurrency to aim for. */
  concurrencyUtilization: number;
  rpsTarget: number;
  stableWindowMs: number;
  panicWindowPercentage: number;
  panicThresholdPercentage: number;
  scaleDownDelayMs: number;
  podRetentionMs: number;
}

export interface AutoscalerSettings extends Tuning {
  class: string;
  minScale: number;
  maxScale: number;
  maxScaleLimit: number;
  initialScale: number;
  allowZeroInitialScale: boolean;
  scaleToZeroGracePeriodMs: number;
}

export function readAutoscaler(map: ConfigReader): AutoscalerSettings {
  const gracePeriod = map.duration("scale-to-zero-grace-period", 30 * SECOND);
  map.check(gracePeriod > 0, "scale-to-zero-grace-period", "must be above 0");
  const settings = {
    minScale: map.count("min-scale", 0),
    maxScale: map.count("max-scale", 0),
    maxScaleLimit: map.count("max-scale-limit", 0),
    initialScale: map.count("initial-scale", 1),
    allowZeroInitialScale: map.flag("allow-zero-initial-scale", false),
    scaleToZeroGracePeriodMs: Math.floor(gracePeriod),
  };
  const { minScale, maxScale, maxScaleLimit } = settings;
  for (const key of ["min-scale", "max-scale", "max-scale-limit", "initial-scale"]) {
    map.check(!(Number(map.text(key)) >= 2 ** 31), key, "is too large");
  }
  map.check(
    settings.initialScale > 0 || settings.allowZeroInitialScale,
    ["initial-scale", "allow-zero-initial-scale"],
    "0 needs allow-zero-initial-scale",
  );
  map.check(maxScale === 0 || minScale <= maxScale, ["min-scale", "max-scale"], "the minimum is above the maximum");
  map.check(
    maxScaleLimit === 0 || (maxScale > 0 && maxScale <= maxScaleLimit),
    ["max-scale", "max-scale-limit"],
    "max-scale must be between 1 and the limit",
  );
  const tuning = readTuning(map);
  map.refuseBlanks();
  return { ...settings, ...tuning, class: map.text("pod-autoscaler-class") ?? "kpa.autoscaling.knative.dev" };
}

function readTuning(map: ConfigReader): Tuning {
  const number = (key: string, fallback: number, expected: string, test: (value: number) => boolean): number =>
    map.value(key, fallback, expected, (text) => {
      const value = parseDecimal(text);
      return value !== undefined && test(value) ? value : undefined;
    });
  // Only Knative's autoscaler reads these two. It does not start with a bad one.
  number("target-burst-capacity", 211, "-1, or a number that is 0 or more", (n) => n === -1 || n >= 0);
  number("activator-capacity", 100, "a number, 1 or more", (n) => n >= 1);

  const [shareKey, targetKey] = ["container-concurrency-target-percentage", "container-concurrency-target-default"];
  const share = number(shareKey, 70, "a number above 0, up to 100", (n) => n > 0 && n <= 100);
  const tuning: Tuning = {
    enableScaleToZero: map.flag("enable-scale-to-zero", true),
    maxScaleUpRate: number("max-scale-up-rate", 1000, "a number above 1", (n) => n > 1),
    maxScaleDownRate: number("max-scale-down-rate", 2, "a number above 1", (n) => n > 1),
    concurrencyTarget: number(targetKey, 100, "a number", () => true),
    // Up to 1, the percentage is taken for a fraction.
    concurrencyUtilization: share > 1 ? share / 100 : share,
    rpsTarget: number("requests-per-second-target-default", 200, "a number, 0.01 or more", (n) => n >= 0.01),
    stableWindowMs: map.duration("stable-window", 60 * SECOND),
    panicWindowPercentage: number("panic-window-percentage", 10, "a number from 1 to 100", (n) => n >= 1 && n <= 100),
    panicThresholdPercentage: number("panic-threshold-percentage", 200, "a number", () => true),
    scaleDownDelayMs: map.duration("scale-down-delay", 0),
    podRetentionMs: map.duration("scale-to-zero-pod-retention-period", 0),
  };
  const { concurrencyTarget, concurrencyUtilization, stableWindowMs: window } = tuning;
  map.check(concurrencyUtilization * concurrencyTarget >= 0.01, [shareKey, targetKey], "give a target below 0.01");
  map.check(window >= 6 * SECOND && window <= HOUR, "stable-window", "must be between 6s and 1h");
  map.check(window % SECOND === 0, "stable-window", "must be whole seconds");
  map.check(tuning.scaleDownDelayMs % SECOND === 0, "scale-down-delay", "must be whole seconds");
  return tuning;
}
