// What Kubernetes' own objects say about pods that are not ready.
import { HELPER_NAME, isPrompt } from "../api/helper.ts";
import type { ContainerStatus, Deployment, Event, Pod } from "../api/kubernetes.ts";
import { createdAt } from "../api/metadata.ts";
import type { Container } from "../api/pod.ts";
import { SIDECAR_NAME } from "../api/sidecar.ts";

export interface Cause {
  reason: string;
  message: string;
  /** A healthy pod also passes through this state. */
  usual?: boolean;
  container?: string;
}

export interface Evidence {
  deployment: Deployment | undefined;
  pods: Pod[];
  /** The Warning Events of a pod that is not ready, newest first. */
  warnings: Event[];
  now: number;
  /** A pod that cannot be placed only waits for a new node. */
  alwaysSchedulable?: boolean;
}

/** What keeps a Revision's pods from being ready. */
export interface Diagnosis {
  /** A container has exited. */
  crash?: Cause;
  /** A pod cannot be made, placed or given its image. */
  blocker?: Cause;
  /** A wait that often ends by itself, such as for a Secret that is applied a moment later. */
  delay?: Cause;
  /** When the oldest pod that is not ready was made. */
  stuckSince?: number;
}

/** It shares the reason ProgressDeadlineExceeded, so these words are all that `knap explain` finds once the pod is gone. */
export const NOT_READY = "runs but is not ready. Does it listen on $PORT and pass its readiness probe?";
export const IMAGE_FAILURES = ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"];
/** How the account of a helper's failure begins, and what ends it. */
export const ABOUT_HELPER = "knap's helper container";
export const HELPER_ADVICE =
  "The fault is not the application's: an operator can set helper-image in config-knap to a busybox image that the nodes can pull (knap install --helper-image), or raise helper-resources.";
const ORDINARY_WAITS = ["ContainerCreating", "PodInitializing", "CrashLoopBackOff"];
const LAST_WORDS_LIMIT = 1000;
/** Knative's reason for any wait that the kubelet gives no name of its own. */
const TOO_SLOW = "ProgressDeadlineExceeded";
/** Events about the placing, the image or the probes. The rest are about setting the pod up. */
const NOT_ABOUT_SETUP = ["FailedScheduling", "BackOff", "Failed", "Unhealthy", "ProbeWarning"];
/** An evicted pod stays listed for days, and soon says nothing of the present. */
const EVICTION_TELLS_FOR_MS = 300_000;

/** Sorted, so that the same pods always give the same account. */
function presentPods(pods: Pod[]): Pod[] {
  return pods
    .filter(({ metadata }) => !metadata.deletionTimestamp)
    .sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
}

function hasEnded({ status }: Pod): boolean {
  return status?.phase === "Failed" || status?.phase === "Succeeded";
}

export function unreadyPods(pods: Pod[]): Pod[] {
  return presentPods(pods).filter((pod) => !hasEnded(pod) && !pod.status?.conditions?.some(is("Ready", "True")));
}

export function newestFirst(events: Event[]): Event[] {
  const lastSeen = (event: Event): number => Date.parse(event.lastTimestamp ?? "") || createdAt(event);
  return events.sort((a, b) => lastSeen(b) - lastSeen(a));
}

function containerOf({ involvedObject }: Event): string | undefined {
  return /\{(.+)\}/.exec(involvedObject?.fieldPath ?? "")?.[1];
}

/** Without those that would put the helper's trouble down to the application. Its probes are the application's. */
export function aboutApplication(warnings: Event[]): Event[] {
  return warnings.filter((event) => containerOf(event) !== HELPER_NAME || event.reason === "Unhealthy");
}

/** The failure of a probe for which the kubelet restarts one of `containers`, which are a pod's or its Revision's. */
export function fatalProbeAmong(warnings: Event[], containers: Container[] = []): Event | undefined {
  const onlyPrompts = (event: Event): boolean => {
    const container = containers.find(({ name }) => name === containerOf(event));
    return container ? !container.startupProbe || isPrompt(container.startupProbe) : containerOf(event) === HELPER_NAME;
  };
  return warnings
    .filter(({ reason, message }) => reason === "Unhealthy" && !message?.startsWith("Readiness"))
    .find((event) => !(event.message?.startsWith("Startup") && onlyPrompts(event)));
}

export function diagnosePods({ deployment, pods, warnings, now, alwaysSchedulable }: Evidence): Diagnosis {
  const ended = presentPods(pods).filter(hasEnded);
  const unready = unreadyPods(pods);
  const unfinished = (field: "initContainerStatuses" | "containerStatuses"): ContainerStatus[] =>
    unready.flatMap(({ status }) => status?.[field] ?? []).filter(({ ready }) => !ready);
  const [initial, main] = [unfinished("initContainerStatuses"), unfinished("containerStatuses")];
  const first = (find: (container: ContainerStatus) => Cause | undefined): Cause | undefined =>
    [...initial, ...main].map(find).find(Boolean);

  const probes = warnings.filter(({ reason }) => reason === "Unhealthy");
  // Once a container runs, an earlier failure to set its pod up is over.
  const settingUp = [...initial, ...main].every(({ state }) => !state?.running);
  const setup = settingUp ? warnings.find(({ reason = "" }) => !NOT_ABOUT_SETUP.includes(reason)) : undefined;

  const refusal = causeOf(deployment?.status?.conditions?.find(is("ReplicaFailure", "True")));
  const unplaced = causeOf(unready.flatMap(({ status }) => status?.conditions ?? []).find(is("PodScheduled", "False")));
  const placementFailed = !alwaysSchedulable && unplaced?.reason !== "SchedulingGated";
  const crash = first(crashOf);
  const fatalProbe = fatalProbeAmong(warnings, unready[0]?.spec?.containers);
  return {
    crash: crash?.container === HELPER_NAME ? crash : quoting(crash, fatalProbe),
    blocker: refusal ?? (placementFailed ? unplaced : undefined) ?? first(imageFailureOf),
    delay:
      (unplaced && { ...unplaced, usual: true }) ??
      first(waitOf) ??
      quoting(setup && { reason: TOO_SLOW, message: `Its pod cannot be set up (${setup.reason}).` }, setup) ??
      ended.map((pod) => evictionOf(pod, now)).find(Boolean) ??
      quoting(main.map(unansweredProbeOf).find(Boolean) ?? initial.map(slowInitOf).find(Boolean), probes[0]),
    stuckSince: Math.min(...unready.map(createdAt)),
  };
}

function quoting(cause: Cause | undefined, event: Event | undefined): Cause | undefined {
  const words = event?.message?.trim().slice(0, LAST_WORDS_LIMIT);
  return cause && words ? { ...cause, message: `${cause.message} ${words}` } : cause;
}

/** Also for a pod that its node turned away. */
function evictionOf(pod: Pod, now: number): Cause | undefined {
  const { reason, message, conditions = [] } = pod.status ?? {};
  const changes = conditions.map(({ lastTransitionTime }) => Date.parse(lastTransitionTime ?? "") || 0);
  if (!reason || now >= Math.max(createdAt(pod), ...changes) + EVICTION_TELLS_FOR_MS) return undefined;
  return { reason: TOO_SLOW, message: `A pod was stopped by its node (${reason})${message ? `: ${message}` : "."}` };
}

function slowInitOf({ name, state }: ContainerStatus): Cause | undefined {
  return state?.running && { reason: TOO_SLOW, message: `Init container "${name}" is still running.`, usual: true };
}

function is(type: string, status: string): (condition: { type: string; status: string }) => boolean {
  return (condition) => condition.type === type && condition.status === status;
}

function causeOf(found: { reason?: string; message?: string } | undefined): Cause | undefined {
  return found?.reason ? { reason: found.reason, message: found.message || found.reason } : undefined;
}

export function lastExitOf({ state, lastState }: ContainerStatus): NonNullable<ContainerStatus["state"]>["terminated"] {
  // An init container that has just finished its work also shows as terminated, with code 0.
  return state?.terminated?.exitCode ? state.terminated : lastState?.terminated;
}

function crashOf(container: ContainerStatus): Cause | undefined {
  const [{ name }, exit] = [container, lastExitOf(container)];
  // A helper that runs again is unready only because the application is.
  if (!exit || (name === HELPER_NAME && container.state?.running)) return undefined;
  const how = exit.reason && !["Error", "Completed"].includes(exit.reason) ? ` (${exit.reason})` : "";
  const lastWords = exit.message?.trim().slice(-LAST_WORDS_LIMIT);
  const code = exit.exitCode ?? 0;
  return {
    reason: `ExitCode${code}`,
    container: name,
    message: sentenceAbout(name, `exited with code ${code}${how}${lastWords ? `: ${lastWords}` : "."}`),
  };
}

function sentenceAbout(container: string | undefined, predicate: string): string {
  if (container !== HELPER_NAME) return `Container "${container}" ${predicate}`;
  return `${ABOUT_HELPER} ${predicate.replace(/\.?$/, ".")} ${HELPER_ADVICE}`;
}

function imageFailureOf(container: ContainerStatus): Cause | undefined {
  const wait = waitOf(container);
  return wait && IMAGE_FAILURES.includes(wait.reason) ? wait : undefined;
}

function waitOf({ name, state }: ContainerStatus): Cause | undefined {
  const wait = causeOf(state?.waiting);
  if (!wait || ORDINARY_WAITS.includes(wait.reason)) return undefined;
  return { ...wait, container: name, message: sentenceAbout(name, `cannot start: ${wait.message}`) };
}

function unansweredProbeOf({ name, state }: ContainerStatus): Cause | undefined {
  return (
    state?.running && {
      reason: TOO_SLOW,
      usual: true,
      container: name,
      message: `${name === SIDECAR_NAME || name === HELPER_NAME ? "The application" : `Container "${name}"`} ${NOT_READY}`,
    }
  );
}
