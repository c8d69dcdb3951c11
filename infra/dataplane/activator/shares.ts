/**
 * One replica's part of one pod's limit. What does not divide evenly goes round the replicas from pod to pod, so that
 * their totals differ by one at most. Both positions count from 0.
 */
export function shareOf(limit: number, replicas: number, replica: number, pod: number): number {
  const remainder = limit % replicas;
  const turn = (((replica - pod * remainder) % replicas) + replicas) % replicas;
  return Math.floor(limit / replicas) + (turn < remainder ? 1 : 0);
}

/**
 * Whether a Revision may hold more of something scarce: the mean of what it and its namespace hold must be less than
 * what is free. So one Revision gets half at most, and one namespace two thirds.
 */
export function isFairShare(ofRevision: number, ofNamespace: number, free: number): boolean {
  return (ofRevision + ofNamespace) / 2 < free;
}

/** Gives the new count. One that reaches zero is dropped. */
export function addTo<Key>(counts: Map<Key, number>, key: Key, change: number): number {
  const count = (counts.get(key) ?? 0) + change;
  if (count > 0) counts.set(key, count);
  else counts.delete(key);
  return count;
}
