import { useCallback, useEffect, useRef, useState } from "preact/hooks";
import { type ApiError, get } from "../api";
import type { Reply } from "../routes";

const RETRY_MS = 2000;

/**
 * What the API has at a path, if there is one to ask. While the server is away it keeps the last
 * reply, and tries again.
 */
export function useResource<P extends string>(path: P | null) {
  const [state, setState] = useState<{ data?: Reply<P>; error?: ApiError }>({});
  const latest = useRef(0);
  const reload = useCallback(async () => {
    if (path === null) return;
    const mine = ++latest.current;
    try {
      const data = await get(path);
      if (mine === latest.current) setState({ data });
    } catch (error) {
      if (mine === latest.current) setState((old) => ({ ...old, error: error as ApiError }));
    }
  }, [path]);

  useEffect(() => {
    reload();
    addEventListener("focus", reload);
    return () => removeEventListener("focus", reload);
  }, [reload]);

  useEffect(() => {
    if (!state.error || (state.error.status >= 400 && state.error.status < 500)) return;
    const timer = setTimeout(reload, RETRY_MS);
    return () => clearTimeout(timer);
  }, [state.error, reload]);

  return { ...state, reload };
}
