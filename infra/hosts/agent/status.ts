import type { RequestListener } from "node:http";
import { Counter, collectDefaultMetrics, Gauge, Registry } from "prom-client";
import type { Dispatcher } from "../../dataplane/activator/dispatcher.ts";
import type { Outbox } from "../../runtime/outbox.ts";
import type { Replica } from "./replica.ts";

export interface AgentState {
  /** Absent while it starts. */
  replica?: Replica;
  outbox: Outbox | undefined;
  stopping: AbortSignal;
}

/** Serves /healthz, /readyz and /metrics. */
export function statusListener(state: AgentState): RequestListener {
  const registry = metricsOf(state);
  return (request, response) => {
    const answer = (status: number, text: string, type = "text/plain"): void => {
      response.writeHead(status, { "content-type": type }).end(text);
    };
    switch (request.url?.split("?")[0]) {
      // A restart would cure neither an API server nor a Pub/Sub that is down, and would drop the keys being held.
      case "/healthz":
        return answer(200, "ok\n");
      case "/readyz":
        if (state.stopping.aborted) return answer(503, "stopping\n");
        return state.replica?.election.connected
          ? answer(200, "ok\n")
          : answer(503, "the API server does not answer\n");
      case "/metrics":
        return void registry.metrics().then(
          (text) => answer(200, text, registry.contentType),
          () => answer(500, "metrics failed\n"),
        );
      default:
        return answer(404, "There are /healthz, /readyz and /metrics.\n");
    }
  };
}

function metricsOf(state: AgentState): Registry {
  const registry = new Registry();
  collectDefaultMetrics({ register: registry });
  const gauge = (name: string, help: string, read: () => number | undefined): Gauge =>
    new Gauge({
      name: `knap_agent_${name}`,
      help,
      registers: [registry],
      collect() {
        this.set(read() ?? 0);
      },
    });
  const counter = (name: string, help: string, read: () => number | undefined): Counter =>
    new Counter({
      name: `knap_agent_${name}_total`,
      help,
      registers: [registry],
      collect() {
        this.reset();
        this.inc(read() ?? 0);
      },
    });
  const { outbox } = state;
  const totals = (): Dispatcher["totals"] | undefined => state.replica?.activator?.dispatcher.totals;
  gauge("leader", "1 while this replica holds the Lease.", () => Number(state.replica?.election.leading ?? false));
  gauge("held_keys", "Keys that are waiting to be published.", () => outbox?.size);
  counter("published", "Keys that were published.", () => outbox?.counts.sent);
  counter("publish_failures", "Attempts to publish that failed.", () => outbox?.counts.failures);
  counter("overflowed", "Keys that found no room, and were replaced by a sweep.", () => outbox?.counts.overflowed);
  gauge("open_requests", "Requests that are waiting or being answered.", () => totals()?.open);
  gauge("waiting_requests", "Requests that are waiting for a pod.", () => totals()?.waiting);
  counter("requests", "Requests for a known Revision.", () => totals()?.requests);
  counter("refused_requests", "Requests that found no room to wait.", () => totals()?.refused);
  return registry;
}
