// Dispatchers without sockets: a destination is a name, and a request lasts until the test ends it.
import { Dispatcher } from "../../../infra/dataplane/activator/dispatcher.ts";
import { portsFrom } from "../../../infra/dataplane/activator/members.ts";

export const APP = { namespace: "default", name: "app" };
export const KEY = "default/app";

export const member = (ip, draining = false) => ({ ip, ports: portsFrom(8012), draining });
export const idFor = (ip) => `${ip}:8014`;

export const revision = (limit = 0, uid = "revision", totalMs = 1000) => ({
  uid,
  limit,
  timeouts: { totalMs, responseMs: 1000, idleMs: 0 },
});

export function pod(name, facts = {}) {
  const usual = { revisionUid: "revision", createdAt: 0, port: 8080, ready: true, retiring: false, deleted: false };
  return { ...usual, uid: name, ip: name, ...facts };
}

export function newDispatcher({ probe = async () => false, ...options } = {}) {
  const network = { locate: (host, port) => ({ host, port }), probe };
  return new Dispatcher({ network, onStarved() {}, onClaimsRaised() {}, ...options });
}

/** `at` is where the request has been sent, if anywhere. */
export function send(dispatcher, { to = APP, hops = 0 } = {}) {
  const place = dispatcher.enter(to, { protocol: "http1", hops });
  if (typeof place === "string") return { refused: place };
  const request = {
    at: undefined,
    end: () => place.leave(),
    again() {
      request.at = undefined;
      place.wait((destination) => Object.assign(request, { at: destination?.host ?? "nowhere" }));
    },
  };
  request.again();
  return request;
}
