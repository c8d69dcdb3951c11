// EndpointSlices, to and from the subsets in which knap reasons about addresses.
import type { EndpointAddress, EndpointSlice, EndpointSubset, Endpoints } from "./kubernetes.ts";
import { ANNOTATION, LABEL } from "./metadata.ts";
import type { ObjectMeta } from "./schema.ts";

/** Kubernetes' own controllers leave a slice with this label alone. */
export const KNAPS_SLICES = { [LABEL.sliceWriter]: "knap" };

/** Kubernetes refuses more. */
const MOST_ENDPOINTS = 1000;

/** Ready addresses only. `service` gives their Service's name, and the rest of each slice's metadata. */
export function buildSlices(service: ObjectMeta, subsets: EndpointSubset[]): EndpointSlice[] {
  return (["IPv4", "IPv6"] as const).flatMap((addressType) =>
    subsets
      .flatMap(({ addresses = [], ports }) => {
        const endpoints = addresses
          .filter(({ ip }) => ip.includes(":") === (addressType === "IPv6"))
          .map(({ ip, ...names }) => ({ addresses: [ip], conditions: { ready: true }, ...names }));
        return Array.from({ length: Math.ceil(endpoints.length / MOST_ENDPOINTS) }, (_, part) => ({
          endpoints: endpoints.slice(part * MOST_ENDPOINTS, (part + 1) * MOST_ENDPOINTS),
          ports,
        }));
      })
      .map((contents, index) => ({
        metadata: sliceMetadata(service, sliceName(service, addressType, index)),
        addressType,
        ...contents,
      })),
  );
}

/** A slice cannot change its type, so that is part of its name. */
export function sliceName(service: ObjectMeta, addressType: string, index: number): string {
  return `${service.name}-${addressType.toLowerCase()}-${index + 1}`;
}

export function sliceMetadata(service: ObjectMeta, name: string): ObjectMeta {
  return { ...service, name, labels: { ...service.labels, ...KNAPS_SLICES, [LABEL.sliceOf]: service.name } };
}

/** One subset for each set of ports, in an order that does not depend on which slice has which address. */
export function subsetsIn(slices: EndpointSlice[]): EndpointSubset[] {
  const byPorts = new Map<string, { ports: EndpointSubset["ports"]; listed: Map<string, Listed> }>();
  for (const slice of slices.filter(({ addressType }) => addressType !== "FQDN")) {
    const ports = slice.ports?.toSorted((a, b) => ((a.name ?? "") < (b.name ?? "") ? -1 : 1));
    const key = JSON.stringify(ports?.map(({ name, port }) => [name, port]) ?? []);
    const listed = byPorts.get(key)?.listed ?? new Map<string, Listed>();
    for (const { addresses, conditions, hostname, nodeName, targetRef } of slice.endpoints ?? []) {
      const [ip] = addresses;
      // An address is in two slices while it moves from one to the other.
      if (!ip || conditions?.terminating || listed.get(ip)?.ready) continue;
      listed.set(ip, { address: { ip, hostname, nodeName, targetRef }, ready: conditions?.ready !== false });
    }
    if (listed.size > 0) byPorts.set(key, { ports, listed });
  }
  return inKeyOrder(byPorts).map(({ ports, listed }) => {
    const those = (ready: boolean): EndpointAddress[] =>
      inKeyOrder(listed).flatMap((each) => (each.ready === ready ? each.address : []));
    return { addresses: those(true), notReadyAddresses: those(false), ports };
  });
}

interface Listed {
  address: EndpointAddress;
  ready: boolean;
}

function inKeyOrder<T>(map: Map<string, T>): T[] {
  return [...map].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, value]) => value);
}

/** Those of the listed activators that have marked themselves as keeping slices. */
export function sliceWritersIn(activators: Endpoints | undefined): string[] {
  const marked = activators?.metadata.annotations?.[ANNOTATION.sliceWriters]?.split(" ") ?? [];
  return ipsIn(activators).filter((ip) => marked.includes(ip));
}

/**
 * Whether Endpoints may give way to slices. A replica of 0.1.0 would not update a slice while it led, and would
 * stop while one still listed it.
 */
export function allKeepSlices(activators: Endpoints | undefined): boolean {
  return sliceWritersIn(activators).length === ipsIn(activators).length;
}

function ipsIn(activators: Endpoints | undefined): string[] {
  return (activators?.subsets ?? []).flatMap(({ addresses = [], notReadyAddresses = [] }) =>
    [...addresses, ...notReadyAddresses].map(({ ip }) => ip),
  );
}
