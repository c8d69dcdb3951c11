import { createHash } from "node:crypto";
import { RegistryError } from "../../shared/ports/registry.ts";
import { isRecord, parseJson } from "../../shared/util/json.ts";
import { afterContact } from "./dial.ts";
import { type Answer, type Call, type Transport, unexpected } from "./transport.ts";

// Without the list types a registry picks one platform's image, or says that there is none.
const ACCEPT = [
  "application/vnd.oci.image.index.v1+json",
  "application/vnd.docker.distribution.manifest.list.v2+json",
  "application/vnd.oci.image.manifest.v1+json",
  "application/vnd.docker.distribution.manifest.v2+json",
].join(", ");
const DIGEST = /^(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$/;

export type ManifestCall = Omit<Call, "method" | "accept">;

/** Without a digest, the answer is a 401, 403 or 404. */
export interface Reading {
  answer: Answer;
  digest?: string;
}

/** HEAD comes first because Docker Hub does not count it as a pull. */
export async function readManifest(transport: Transport, call: ManifestCall): Promise<Reading> {
  const head = await transport.send({ ...call, method: "HEAD", accept: ACCEPT });
  if (isTurnedDown(head)) return { answer: head };
  if (head.status === 429) throw unexpected(head, call.label);
  const digest = head.headers["docker-content-digest"];
  if (head.status === 200 && typeof digest === "string" && DIGEST.test(digest)) return { answer: head, digest };

  const again = { ...call, limit: head.firstZone, hasFallback: false };
  const answer = await transport.send({ ...again, method: "GET", accept: ACCEPT }).catch(afterContact);
  if (isTurnedDown(answer)) return { answer };
  if (answer.status !== 200) throw unexpected(answer, call.label);
  const manifest = parseJson(answer.body.toString());
  if (!isRecord(manifest) || manifest.schemaVersion !== 2) {
    const message = `The answer from ${call.label} is not an image manifest. Check the image's name.`;
    throw new RegistryError("unavailable", message);
  }
  return { answer, digest: `sha256:${createHash("sha256").update(answer.body).digest("hex")}` };
}

function isTurnedDown({ status }: Answer): boolean {
  return status === 401 || status === 403 || status === 404;
}
