import { z } from "zod";
import { fields, flag, type Kind, object, resourceFields, text, texts } from "../api/schema.ts";

const subjectAccessReview = object({
  ...resourceFields,
  spec: fields({
    user: text,
    uid: text,
    groups: texts,
    extra: z.record(text, texts),
    resourceAttributes: fields({ verb: text, group: text, version: text, resource: text, namespace: text }),
  }),
  status: fields({ allowed: flag, reason: text }).optional(),
});
export type SubjectAccessReview = z.infer<typeof subjectAccessReview>;

/** A question to the API server's authorizer. Creating one stores nothing, and gives the answer in its status. */
export const SubjectAccessReview: Kind<SubjectAccessReview> = {
  apiVersion: "authorization.k8s.io/v1",
  kind: "SubjectAccessReview",
  plural: "subjectaccessreviews",
  clusterScoped: true,
  schema: subjectAccessReview,
};
