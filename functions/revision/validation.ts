// Admission may be absent or bypassed, so its rules for a pod are applied again before a spec gets a Deployment.
import { type Conditions, conditionOf, failed, isObserved, waiting } from "../../shared/api/conditions.ts";
import { describeProblems, within } from "../../shared/api/problems.ts";
import type { Revision } from "../../shared/api/serving.ts";
import type { Settings } from "../../shared/config/settings.ts";
import { normalisePod } from "../../shared/serving/normal-form.ts";
import { revisionSpecProblems } from "../../shared/serving/validation/revision-spec.ts";
import { copyJson } from "../../shared/util/json.ts";

const SPEC_REFUSED = "SpecRefused";

/**
 * Whether the spec may have pods. One that has had them is not judged again, so that a stricter setting stops nothing.
 * The proof is in the status, which a tenant cannot write: only a pass that has kept the Deployment sets Active.
 */
export function acceptSpec(revision: Revision, settings: Settings, conditions: Conditions): boolean {
  if (isObserved(revision) && conditionOf(revision, "Active")) return true;
  const spec = copyJson(revision.spec ?? {});
  normalisePod(spec);
  const problems = [...within("spec", revisionSpecProblems(spec, settings))];
  if (problems.length > 0) conditions.set("ResourcesAvailable", failed(SPEC_REFUSED, `${describeProblems(problems)}.`));
  else if (conditions.get("ResourcesAvailable").reason === SPEC_REFUSED)
    conditions.set("ResourcesAvailable", waiting("Deploying"));
  return problems.length === 0;
}
