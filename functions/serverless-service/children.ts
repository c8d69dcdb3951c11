import { buildSlices, sliceMetadata, sliceName } from "../../shared/api/endpoint-slices.ts";
import type { ServerlessService } from "../../shared/api/internal.ts";
import type {
  CoreService,
  EndpointSlice,
  EndpointSubset,
  Endpoints,
  ServicePort,
} from "../../shared/api/kubernetes.ts";
import { childMetadata, heritableAnnotations, LABEL } from "../../shared/api/metadata.ts";
import type { ObjectMeta } from "../../shared/api/schema.ts";
import type { StringMap } from "../../shared/util/json.ts";

const PLAIN = { type: "ClusterIP", sessionAffinity: "None" };

function roleLabels({ metadata }: ServerlessService, role: "Public" | "Private"): StringMap {
  return { [LABEL.serverlessService]: metadata.name, [LABEL.serviceType]: role };
}

/** Selects the pods, so that Kubernetes keeps a list of the ready ones. */
export function buildPrivateService(
  sks: ServerlessService,
  name: string,
  selector: StringMap,
  ports: ServicePort[],
): CoreService {
  return { metadata: metadataFor(sks, name, "Private"), spec: { ...PLAIN, ports, selector } };
}

/** What gateways route to. It has no selector, because its addresses are ours to fill. */
export function buildPublicService(sks: ServerlessService, ports: ServicePort[]): CoreService {
  return { metadata: metadataFor(sks, sks.metadata.name, "Public"), spec: { ...PLAIN, ports } };
}

export function buildPublicEndpoints(sks: ServerlessService, subsets: EndpointSubset[]): Endpoints {
  return { metadata: metadataFor(sks, sks.metadata.name, "Public"), subsets: subsets.length > 0 ? subsets : undefined };
}

export function buildPublicSlices(sks: ServerlessService, subsets: EndpointSubset[]): EndpointSlice[] {
  return buildSlices(metadataFor(sks, sks.metadata.name, "Public"), subsets);
}

/** It takes the place of `last`, whose type cannot change. */
export function buildEmptySlice(sks: ServerlessService, last: EndpointSlice | undefined): EndpointSlice {
  const service = metadataFor(sks, sks.metadata.name, "Public");
  const addressType = last?.addressType ?? "IPv4";
  const metadata = sliceMetadata(service, last?.metadata.name ?? sliceName(service, addressType, 0));
  return { metadata, addressType, endpoints: undefined, ports: undefined };
}

/** The source's addresses with the public ports alone, so that a metrics or admin port is never exposed. */
export function servingSubsets(source: EndpointSubset[] | undefined, publicPorts: ServicePort[]): EndpointSubset[] {
  const isPublic = ({ name, port }: ServicePort): boolean =>
    publicPorts.some((wanted) => wanted.name === name || wanted.targetPort === port);
  return (source ?? [])
    .map((subset) => ({ ...subset, ports: subset.ports?.filter(isPublic) }))
    .filter(({ ports }) => ports?.length);
}

function metadataFor(sks: ServerlessService, name: string, role: "Public" | "Private"): ObjectMeta {
  return childMetadata(sks, name, { ...sks.metadata.labels, ...roleLabels(sks, role) }, heritableAnnotations(sks));
}
