import { ApiError, failure } from "./api";
import type { Reply } from "./routes";

const MAX_UPLOAD = 512 * 1024 ** 2;

/** For a reply that is wanted as it is, and not as JSON. */
export async function fetchOrThrow(url: string, options?: RequestInit): Promise<Response> {
  const response = await fetch(url, options).catch(() => {
    throw failure(0);
  });
  if (response.ok) return response;
  throw failure(response.status, await response.json().catch(() => null));
}

/** `fetch` cannot report how much of a body it has sent. */
export function upload<P extends string>(
  path: P,
  file: File,
  fields: Record<string, string>,
  watch: { onProgress: (share: number) => void; signal: AbortSignal },
) {
  return new Promise<Reply<P, "post">>((resolve, reject) => {
    watch.signal.throwIfAborted();
    if (file.size > MAX_UPLOAD) throw new ApiError("A file can be 512 MiB at most.", 413);
    const body = new FormData();
    for (const [name, value] of Object.entries(fields)) body.set(name, value);
    body.set("file", file);

    const request = new XMLHttpRequest();
    request.open("POST", `/api${path}`);
    request.responseType = "json";
    request.upload.onprogress = ({ loaded, total }) => watch.onProgress(loaded / total);
    request.onerror = () => reject(failure(0));
    request.onabort = () => reject(watch.signal.reason);
    request.onload = () => {
      if (request.status < 300) resolve(request.response);
      else reject(failure(request.status, request.response));
    };
    watch.signal.addEventListener("abort", () => request.abort());
    request.send(body);
  });
}
