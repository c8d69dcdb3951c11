import { ApiError } from "../../../shared/util/errors.ts";
import { submit } from "../../support/reviews.ts";
import { startWorld, type WorldOptions } from "./world.ts";

/** A world whose every write passes the admission function, as `world.user`. Set `world.admitting` to switch it. */
export async function startAdmittedWorld(options: WorldOptions = {}) {
  let started = false;
  const admit = async (kind, object, old) => {
    if (!started || !world.admitting || !(kind.apiVersion.startsWith("serving.") || kind.kind === "ConfigMap"))
      return object;
    const { stored, refusal, warnings = [] } = await submit(object, { old, user: world.user, api: world.cluster });
    if (refusal) throw new ApiError(400, "BadRequest", refusal);
    world.warnings.push(...warnings);
    return stored;
  };
  const world = Object.assign(await startWorld({ ...options, admit }), {
    admitting: true,
    user: "alice",
    warnings: [],
  });
  started = true;
  return world;
}

export const writesIn = (calls) => calls.filter((call) => !/^(get|list) /.test(call));

/** The functions' calls that follow from an action. */
export async function callsDuring(world, action) {
  const start = world.calls.length;
  await action();
  return world.calls.slice(start);
}
