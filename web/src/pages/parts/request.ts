import { ApiError, SIGNED_OUT } from "../../api";

const UNREACHABLE = "Freehold cannot be reached. Check that it is running.";
const MAX_UPLOAD = 512 * 1024 ** 2;

interface Watch {
  onProgress?: (share: number) => void;
  signal?: AbortSignal;
}

function refusal(status: number, reply: { error?: { message: string } } | null) {
  if (status === 401) dispatchEvent(new Event(SIGNED_OUT));
  return new ApiError(reply?.error?.message ?? `The server answered ${status}.`, status);
}

/** For a reply that is wanted as it is, and not as JSON. */
export async function reach(url: string, options?: RequestInit): Promise<Response> {
  const response = await fetch(url, options).catch(() => {
    throw new ApiError(UNREACHABLE, 0);
  });
  if (response.ok) return response;
  throw refusal(response.status, await response.json().catch(() => null));
}

/** `fetch` cannot report how much of a body it has sent. */
function send<T>(method: string, path: string, body: string | FormData, watch: Watch = {}) {
  return new Promise<T>((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, `/api${path}`);
    request.responseType = "json";
    if (typeof body === "string") request.setRequestHeader("Content-Type", "application/json");
    request.upload.onprogress = ({ loaded, total }) => watch.onProgress?.(loaded / total);
    request.onerror = () => reject(new ApiError(UNREACHABLE, 0));
    request.onabort = () => reject(new ApiError("Cancelled.", 0));
    request.onload = () => {
      const { status, response } = request;
      if (status < 300) resolve(response);
      else reject(refusal(status, response));
    };
    watch.signal?.addEventListener("abort", () => request.abort());
    request.send(body);
  });
}

export const put = <T>(path: string, body: unknown) => send<T>("PUT", path, JSON.stringify(body));

export async function upload<T>(
  path: string,
  file: File,
  fields: Record<string, string>,
  watch: Watch,
) {
  watch.signal?.throwIfAborted();
  if (file.size > MAX_UPLOAD) throw new ApiError("A file can be 512 MiB at most.", 413);
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.set(name, value);
  body.set("file", file);
  return send<T>("POST", path, body, watch);
}
