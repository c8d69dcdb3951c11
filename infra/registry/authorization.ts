import { type RegistryCredential, RegistryError } from "../../shared/ports/registry.ts";
import { isRecord, parseJson } from "../../shared/util/json.ts";
import type { Challenge } from "./challenge.ts";
import { type Answer, type Call, onwardUrl, type Transport, unexpected } from "./transport.ts";

export interface Login {
  challenge: Challenge;
  /** The answer that held the challenge. Its sender bounds where the token realm may be. */
  from: Answer;
  scope: string;
  /** What a message calls the registry. */
  label: string;
}

/** The Authorization header that a credential earns, if any. The empty credential is anonymous access. */
export async function authorize(
  transport: Transport,
  login: Login,
  credential: RegistryCredential,
): Promise<string | undefined> {
  if (credential.registryToken) return bearer(credential.registryToken);
  if (login.challenge.scheme === "basic") return basic(credential);

  const label = `the token service of ${login.label}`;
  const answer = await requestToken(transport, login, credential, label);
  // OAuth turns a refresh token down with 400, and some services an unknown repository with 404.
  if ([400, 401, 403, 404].includes(answer.status)) return undefined;
  if (answer.status !== 200) throw unexpected(answer, label);
  const body = parseJson(answer.body.toString());
  const header = isRecord(body) && bearer(body.token || body.access_token);
  if (!header) throw new RegistryError("unavailable", `No token came from ${label}. Check that it is healthy.`);
  return header;
}

async function requestToken(
  transport: Transport,
  { challenge: { parameters }, from, scope }: Login,
  credential: RegistryCredential,
  label: string,
): Promise<Answer> {
  const url = onwardUrl(parameters.get("realm"), from.url, label);
  const call: Call = { method: "GET", url, label, limit: from.zone, accept: "application/json" };
  const service = parameters.get("service");
  const wanted = { scope, ...(service && { service }) };
  if (credential.identityToken) {
    const grant = { grant_type: "refresh_token", refresh_token: credential.identityToken, client_id: "knap" };
    const answer = await transport.send({
      ...call,
      method: "POST",
      form: new URLSearchParams({ ...wanted, ...grant }),
    });
    // Not every token service speaks OAuth.
    if (answer.status !== 404 && answer.status !== 405) return answer;
  }
  for (const [name, value] of Object.entries(wanted)) url.searchParams.set(name, value);
  return transport.send({ ...call, authorization: basic(credential) });
}

function basic({ username = "", password = "" }: RegistryCredential): string | undefined {
  return username || password ? `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}` : undefined;
}

function bearer(token: unknown): string | undefined {
  return typeof token === "string" && /^[!-~]+$/.test(token) ? `Bearer ${token}` : undefined;
}
