import { findAnnotation } from "../api/metadata.ts";
import type { Settings } from "../config/settings.ts";
import type { StringMap } from "../util/json.ts";
import { parseInteger } from "../util/text/numbers.ts";

export const AUTOSCALING_PREFIX = "autoscaling.knative.dev/";
export const KPA_CLASS = "kpa.autoscaling.knative.dev";
export const HPA_CLASS = "hpa.autoscaling.knative.dev";
export const LARGEST_SCALE = 2 ** 31 - 1;

export interface ScaleBounds {
  min: number;
  /** Infinity when there is no limit. */
  max: number;
  initial: number;
}

/** The number in an autoscaling annotation. A value that admission would have refused is ignored. */
export function scalingNumber(
  annotations: StringMap | undefined,
  name: string,
  parse: (text: string) => number | undefined,
  least: number,
  most: number = LARGEST_SCALE,
): number | undefined {
  const value = parse(findAnnotation(annotations, AUTOSCALING_PREFIX + name) ?? "");
  return value !== undefined && value >= least && value <= most ? value : undefined;
}

export function scalerClass(annotations: StringMap | undefined): string {
  return annotations?.[`${AUTOSCALING_PREFIX}class`] ?? KPA_CLASS;
}

/** A Revision's annotations over the cluster's defaults. */
export function scaleBounds(annotations: StringMap | undefined, defaults: Settings["autoscaler"]): ScaleBounds {
  const read = (name: string, fallback: number): number =>
    scalingNumber(annotations, name, parseInteger, 0) ?? fallback;
  const max = read("max-scale", defaults.maxScale) || Number.POSITIVE_INFINITY;
  const initial = read("initial-scale", defaults.initialScale);
  return {
    min: Math.min(read("min-scale", defaults.minScale), max),
    max,
    initial: Math.min(initial === 0 && !defaults.allowZeroInitialScale ? defaults.initialScale : initial, max),
  };
}
