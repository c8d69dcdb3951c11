export interface HttpAnswer {
  status: number;
  body?: unknown;
}

/** A function as HTTP sees it, whichever server it is behind. */
export type Handler = (path: string, body: unknown) => Promise<HttpAnswer>;
