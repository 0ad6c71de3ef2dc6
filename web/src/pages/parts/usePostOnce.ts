import { useRef } from "preact/hooks";
import { newKey, post } from "../../api";

/** A `post` whose key stays until it has worked or its body changes, so a second try makes no twin. */
export function usePostOnce() {
  const sent = useRef({ request: "", key: "" });
  return async <T>(path: string, body?: unknown) => {
    const request = JSON.stringify([path, body]);
    if (request !== sent.current.request) sent.current = { request, key: newKey() };
    const reply = await post<T>(path, body, sent.current.key);
    sent.current.request = "";
    return reply;
  };
}
