import { z } from "zod";
import { describeProblems, schemaProblems } from "../../../shared/api/problems.ts";
import { type Audience, type AuditedCall, deliveriesForCall } from "../../../shared/events/audit.ts";
import type { Queue } from "../../../shared/events/queue.ts";
import { canonicalJson, isRecord } from "../../../shared/util/json.ts";
import { LIMITS } from "../../../shared/util/limits.ts";
import type { Handler } from "../../platform/http/handler.ts";

const eventList = z.object({
  items: z.array(
    z.object({
      stage: z.string().optional(),
      verb: z.string().default(""),
      requestURI: z.string().default(""),
      user: z.object({ username: z.string().optional() }).optional(),
      objectRef: z
        .object({
          apiGroup: z.string(),
          resource: z.string(),
          subresource: z.string(),
          namespace: z.string(),
          name: z.string(),
        })
        .partial()
        .optional(),
      responseStatus: z.object({ code: z.number().optional() }).optional(),
    }),
  ),
});

function callOf({
  stage,
  verb,
  requestURI,
  user,
  objectRef = {},
  responseStatus,
}: z.infer<typeof eventList>["items"][number]): AuditedCall {
  const { apiGroup = "", resource = "", subresource, namespace, name } = objectRef;
  const code = responseStatus?.code ?? 0;
  return {
    verb,
    group: apiGroup,
    plural: resource,
    subresource,
    namespace,
    name: name || undefined,
    user: user?.username,
    succeeded: stage === "ResponseComplete" && code >= 200 && code < 300,
    dryRun: /[?&]dryRun=/.test(requestURI),
  };
}

/** Takes the API server's `EventList`, and answers once its keys are held. */
export function auditHandler(audience: Audience, queue: Pick<Queue, "publish">): Handler {
  return async (_path, body) => {
    if (isRecord(body) && Array.isArray(body.items) && body.items.length > LIMITS.auditBatchEvents) {
      const error = `The batch has more than ${LIMITS.auditBatchEvents} events. Lower --audit-webhook-batch-max-size.`;
      return { status: 413, body: { error } };
    }
    const { data, error } = eventList.safeParse(body);
    if (error)
      return {
        status: 400,
        body: { error: `not an EventList: ${describeProblems(schemaProblems(error).slice(0, 3))}` },
      };
    const calls = new Map(data.items.map(callOf).map((call) => [canonicalJson(call), call]));
    const deliveries = await Promise.all([...calls.values()].map((call) => deliveriesForCall(audience, call)));
    await queue.publish(deliveries.flat());
    return { status: 200, body: {} };
  };
}
