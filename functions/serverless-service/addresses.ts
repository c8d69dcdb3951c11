// Where a Revision's addresses are kept: in EndpointSlices, or in Endpoints for the parts that know nothing else.
import { allKeepSlices, KNAPS_SLICES, subsetsIn } from "../../shared/api/endpoint-slices.ts";
import { ServerlessService } from "../../shared/api/internal.ts";
import { EndpointSlice, type EndpointSubset, Endpoints } from "../../shared/api/kubernetes.ts";
import { isControlledBy, LABEL } from "../../shared/api/metadata.ts";
import { applyChild, ensureChild, pruneChildren, requireOwnership } from "../../shared/reconcile/child.ts";
import type { Pass } from "../../shared/reconcile/pass.ts";
import { hasReadyAddress } from "../../shared/serving/addresses.ts";
import { buildEmptySlice, buildPublicEndpoints, buildPublicSlices } from "./children.ts";
import type { Destination } from "./destination.ts";

export const POPULATED = "EndpointsPopulated";

const endpointsRules = { owner: ServerlessService, kind: Endpoints, condition: POPULATED };
const sliceRules = { owner: ServerlessService, kind: EndpointSlice, condition: POPULATED };

/** The public Service's addresses, and the objects that hold them. */
export interface Published {
  subsets: EndpointSubset[] | undefined;
  endpoints: Endpoints | undefined;
  slices: EndpointSlice[];
}

export async function readPublished({ api, profile }: Pass, sks: ServerlessService): Promise<Published> {
  const { namespace, name } = sks.metadata;
  const endpoints = await api.get(Endpoints, namespace, name);
  // Behind Knative's parts there are slices only after a change of profile, which finds a Service and no Endpoints.
  const mayHaveSlices = profile.dataPlane === "knap" || (!endpoints && sks.status?.serviceName);
  const labels = { [LABEL.sliceOf]: name, ...KNAPS_SLICES };
  const listed = mayHaveSlices ? await api.list(EndpointSlice, namespace, labels) : [];
  const slices = listed.filter((slice) => isControlledBy(slice, sks));
  return { subsets: slices.length > 0 ? subsetsIn(slices) : endpoints?.subsets, endpoints, slices };
}

export async function publish(
  pass: Pass,
  sks: ServerlessService,
  { endpoints, slices }: Published,
  { subsets, viaActivator, activators }: Destination,
): Promise<void> {
  const isOwn = pass.profile.dataPlane === "knap";
  // While knap's activators serve, they are in every path, whichever version of the owner was read.
  const regardlessOfOwner = isOwn && viaActivator;
  if (!isOwn || (slices.length === 0 && !allKeepSlices(activators))) {
    // Here the slices go first, since no pass looks for them once there are Endpoints.
    await pruneChildren(pass, sks, sliceRules, slices);
    await applyChild(
      pass,
      sks,
      { ...endpointsRules, regardlessOfOwner },
      buildPublicEndpoints(sks, subsets),
      endpoints,
    );
    return;
  }
  // With no address there is still one slice, or making it again would count as a fight over it.
  const desired = hasReadyAddress(subsets) ? buildPublicSlices(sks, subsets) : [buildEmptySlice(sks, slices[0])];
  // What is new is written before what is old goes, so that a gateway always has an address.
  for (const slice of desired) await ensureChild(pass, sks, { ...sliceRules, regardlessOfOwner }, slice, slices);
  const unwanted = slices.filter(({ metadata }) => !desired.some((slice) => slice.metadata.name === metadata.name));
  await pruneChildren(pass, sks, sliceRules, unwanted);
  if (!endpoints) return;
  // Kubernetes would add somebody else's addresses to the Service.
  requireOwnership(sks, endpointsRules, endpoints);
  await pruneChildren(pass, sks, endpointsRules, [endpoints]);
}
