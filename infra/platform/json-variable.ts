import type { z } from "zod";
import { describeProblems, schemaProblems } from "../../shared/api/problems.ts";
import { UserError } from "../../shared/util/errors.ts";
import { parseJson } from "../../shared/util/json.ts";

/** The value of an environment variable that Terraform or the installer fills with JSON. */
export function readJsonVariable<T>(name: string, schema: z.ZodType<T>): T {
  const value = parseJson(process.env[name] ?? "");
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  const cause = value === undefined ? "it is not set to JSON" : describeProblems(schemaProblems(error));
  throw new UserError(
    `${name} is unusable: ${cause}. It is set by \`terraform apply\`; run that again from this version of knap.`,
  );
}
