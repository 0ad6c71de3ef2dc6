import { useRef } from "preact/hooks";
import { newKey, post } from "../../api";

/** A `post` that keeps its idempotency key until it succeeds or its body changes. */
export function usePostOnce() {
  const sent = useRef({ request: "", key: "" });
  return async <P extends string>(path: P, body?: unknown) => {
    const request = JSON.stringify([path, body]);
    if (request !== sent.current.request) sent.current = { request, key: newKey() };
    const reply = await post(path, body, sent.current.key);
    sent.current.request = "";
    return reply;
  };
}
