// A STAND-IN for IAM, in front of the emulator and the other stand-ins. An emulator is sent no token, so a caller is
// known by the path that it was given. Its rules are terraform/generated.json and what terraform/ grants from that.
import { failure, serveRest } from "./rest.ts";

/** A caller is a function's name, `agent.CLUSTER.REPLICA` or `installer`. `calls` lists what each asked for. */
export async function startIamStandIn(functions, hosts: { pubsub: string; tasks: string; secrets: string }) {
  const calls = [];

  function judge(caller, resource, body) {
    const permissions = functions[caller];
    const [, cluster, kind] = /\/topics\/knap_([^_]+)_([^_]+):publish$/.exec(resource) ?? [];
    if (kind) {
      const isItsAgent = caller.startsWith(`agent.${cluster}.`) && kind !== "audit";
      return (isItsAgent || permissions?.publishes_to.includes(kind)) && hosts.pubsub;
    }
    if (resource.endsWith("/topics/knap_dead-letter:publish"))
      return permissions && permissions.trigger !== "admission" && hosts.pubsub;
    if (resource.endsWith("/tasks")) {
      // The task's URL holds the caller's path, so what it publishes is judged here too.
      const actsAsItself = body.task.httpRequest.oauthToken.serviceAccountEmail.startsWith(`knap-${caller}@`);
      return permissions?.uses_tasks && actsAsItself && hosts.tasks;
    }
    const readsItsOwn = resource.endsWith(`_${caller}/versions/latest:access`);
    return resource.includes("/secrets/") && (caller === "installer" || readsItsOwn) && hosts.secrets;
  }

  const server = await serveRest(async ({ method, path, body }) => {
    const [, caller, resource] = /^\/as\/([^/]+)(\/.*)$/.exec(path);
    const host = judge(caller, resource, body);
    calls.push({ caller, resource, allowed: Boolean(host) });
    if (!host) return failure("PERMISSION_DENIED", `${caller} may not call ${resource}`);
    const headers = { "content-type": "application/json" };
    const response = await fetch(`http://${host}${resource}`, { method, headers, body: JSON.stringify(body) });
    return { status: response.status, body: await response.json() };
  });

  return {
    calls,
    stop: server.stop,
    environmentOf(caller: string) {
      const host = `${server.host}/as/${caller}`;
      return { PUBSUB_EMULATOR_HOST: host, KNAP_TASKS_EMULATOR_HOST: host, KNAP_SECRETS_EMULATOR_HOST: host };
    },
  };
}
