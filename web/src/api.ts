import type { Reply } from "./routes";

/** Messages by the dotted path of their field. An empty path is the whole form. */
export type FieldProblems = Record<string, string>;

export class ApiError extends Error {
  /** `status` is 0 when there was no reply. `fields` has a message for each field at fault. */
  constructor(
    message: string,
    readonly status: number,
    readonly fields: FieldProblems = {},
  ) {
    super(message);
  }
}

export const SIGNED_OUT = "freehold:signed-out";

async function call<T>(method: string, path: string, body?: unknown, key?: string): Promise<T> {
  const response = await fetch(`/api${path}`, {
    method,
    headers: { "Content-Type": "application/json", ...(key && { "Idempotency-Key": key }) },
    body: JSON.stringify(body),
  }).catch(() => {
    throw failure(0);
  });
  const reply = await response.json().catch(() => null);
  if (response.ok) return reply;
  throw failure(response.status, reply);
}

export function failure(
  status: number,
  reply?: { error?: { message?: string; fields?: FieldProblems } } | null,
) {
  if (!status) return new ApiError("Freehold cannot be reached. Check that it is running.", 0);
  if (status === 401) dispatchEvent(new Event(SIGNED_OUT));
  const { message = `The server answered ${status}.`, fields } = reply?.error ?? {};
  return new ApiError(message, status, fields);
}

// A reply's type follows from its path. A path that is kept in a variable needs `as const`.
export const get = <P extends string>(path: P) => call<Reply<P>>("GET", path);
export const post = <P extends string>(path: P, body?: unknown, key?: string) =>
  call<Reply<P, "post">>("POST", path, body, key);
export const patch = <P extends string>(path: P, body: unknown) =>
  call<Reply<P, "patch">>("PATCH", path, body);
export const put = <P extends string>(path: P, body: unknown) =>
  call<Reply<P, "put">>("PUT", path, body);
export const remove = (path: string) => call<null>("DELETE", path);

/** `crypto.randomUUID` is missing on plain HTTP, which home networks use. */
export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
