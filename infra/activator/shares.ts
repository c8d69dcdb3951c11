/**
 * One replica's part of one pod's limit. What does not divide evenly goes round the replicas from pod to pod, so that
 * their totals differ by one at most. Both positions count from 0.
 */
export function shareOf(limit: number, replicas: number, replica: number, pod: number): number {
  const remainder = limit % replicas;
  const turn = (((replica - pod * remainder) % replicas) + replicas) % replicas;
  return Math.floor(limit / replicas) + (turn < remainder ? 1 : 0);
}
