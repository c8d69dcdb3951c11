// Turns what the API server says, or its silence, into one line with the cause and the fix.
import { z } from "zod";
import { ApiError, messageOf } from "../../shared/util/errors.ts";

const status = z.object({
  message: z.string().optional(),
  reason: z.string().optional(),
  details: z
    .object({
      name: z.string().optional(),
      kind: z.string().optional(),
      causes: z.array(z.object({ reason: z.string().optional() })).optional(),
    })
    .optional(),
});

/** Causes that say more than the reason which comes with them. */
const TELLING_CAUSES = ["NamespaceTerminating", "ResourceVersionTooLarge"];

export function unreachable(server: string, error: unknown): ApiError {
  const cause = error instanceof AggregateError ? error.errors[0] : error;
  const message = `Cannot reach the API server at ${server}: ${oneLine(messageOf(cause))}. Check that the cluster is up and that the kubeconfig is the right one.`;
  return new ApiError(0, "Unreachable", message);
}

export function refusal(code: number, path: string, body: unknown): ApiError {
  const { message: said = `HTTP ${code}`, reason = "", details } = status.safeParse(body).data ?? {};
  // The API server quotes the URL of a webhook that fails, and the path of knap's is a secret.
  const message = oneLine(said).replace(/(Post "https:\/\/[^/"]+)\/[^"]*/g, "$1");
  if (code === 401)
    return new ApiError(
      code,
      "Unauthorized",
      "The API server does not accept the kubeconfig's credentials. Log in again, or renew them.",
    );
  if (code === 404 && !details?.name) return missingResource(path);
  if (code === 404 && details?.kind === "namespaces")
    return new ApiError(code, "NamespaceMissing", `${message}. Create it first.`);
  const telling = TELLING_CAUSES.find((name) => details?.causes?.some((cause) => cause.reason === name));
  if (telling) return new ApiError(code, telling, message);
  if (code === 403 && message.includes(" cannot ")) {
    return new ApiError(
      code,
      reason,
      `${message}.`,
      "Grant that permission; `knap install`, or Terraform, makes roles with all that knap needs.",
    );
  }
  return new ApiError(code, reason, message);
}

function oneLine(text: string): string {
  return text.trim().replace(/\s*\n\s*/g, " ");
}

function missingResource(path: string): ApiError {
  const [, group = "", plural] = /^\/apis\/([^/]+)\/[^/?]+(?:\/namespaces\/[^/]+)?(?:\/([^/?]+))?/.exec(path) ?? [];
  const fix = group.endsWith("knative.dev")
    ? "Run `knap install`."
    : group.startsWith("gateway.")
      ? "Install the Gateway API CRDs."
      : "Install its CRD.";
  return new ApiError(
    404,
    "ResourceMissing",
    `The cluster does not serve ${[plural, group].filter(Boolean).join(".") || path}. ${fix}`,
  );
}
