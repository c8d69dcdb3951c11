import { z } from "zod";
import { defineKind, fields, object, opaque, resourceFields, texts } from "./schema.ts";

const virtualService = object({
  ...resourceFields,
  spec: fields({ hosts: texts, gateways: texts, http: z.array(opaque) }).optional(),
});
export type VirtualService = z.infer<typeof virtualService>;
// Istio serves v1 only from 1.22, and v1beta1 both before and since.
export const VirtualService = defineKind(
  "networking.istio.io/v1beta1",
  "VirtualService",
  "virtualservices",
  virtualService,
);
