import { z } from "zod";

/** Joins the log lines of passes that led to one another. It has the form of a W3C trace id. */
export const traceId = z.string().regex(/^[0-9a-f]{32}$/);

export function newTrace(random: () => number = Math.random): string {
  return Array.from({ length: 32 }, () => Math.floor(random() * 16).toString(16)).join("");
}
