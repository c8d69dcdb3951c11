import { createHash, timingSafeEqual } from "node:crypto";

export function isBearerOf(token: string, authorization = ""): boolean {
  const digest = (text: string): Buffer => createHash("sha256").update(text).digest();
  return token !== "" && timingSafeEqual(digest(authorization), digest(`Bearer ${token}`));
}
