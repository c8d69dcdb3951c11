// The entry point for the Functions Framework. FUNCTION_TARGET picks the one function that a process serves.
import "../infra/hosts/function/jitless.ts";
import { http } from "@google-cloud/functions-framework";
import { handlersFromEnvironment } from "../infra/hosts/function/handlers.ts";
import { tooLarge } from "../infra/platform/http/json-server.ts";
import { entryPoint } from "../infra/runtime/catalog.ts";
import { UserError } from "../shared/util/errors.ts";
import { LIMITS } from "../shared/util/limits.ts";
import { catalog } from "./catalog.ts";

try {
  for (const [name, handle] of Object.entries(handlersFromEnvironment(catalog))) {
    for (const target of new Set([name, entryPoint(name)])) {
      http(target, async (request, response) => {
        const { status, body } =
          (request.rawBody?.length ?? 0) > LIMITS.requestBytes
            ? tooLarge(LIMITS.requestBytes)
            : await handle(request.path, request.body);
        response.status(status).json(body);
      });
    }
  }
} catch (error) {
  // A function that is set up wrongly stops at once, with one line, rather than failing every message.
  if (!(error instanceof UserError)) throw error;
  console.error(`knap: ${error.message}`);
  process.exit(1);
}
