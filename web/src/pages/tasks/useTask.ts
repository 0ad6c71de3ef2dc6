import { useCallback, useEffect, useRef, useState } from "preact/hooks";
import { type ApiError, get } from "../../api";
import { CHATS_CHANGED } from "../../chat/finding/lists";
import type { Task } from "../../types";
import { useEvent } from "../../ui/useEvent";
import { isMissing } from "../parts/Missing";
import { isActive } from "./status";

/** A checkpoint does not end a wait, so a long one would hide progress. */
const WAIT_SECONDS = 3;
const BETWEEN_WAITS_MS = 200;
const POLL_MS = 3000;

/** A task, kept current. `chatsChanged` has it read again at once. */
export function useTask(id: string) {
  const [state, setState] = useState<{ data?: Task; error?: ApiError }>({});
  const latest = useRef(0);
  const timer = useRef<number>(undefined);
  const load = useCallback(
    async (wait = 0) => {
      const mine = ++latest.current;
      clearTimeout(timer.current);
      try {
        const data = await get(`/tasks/${id}?wait=${wait}`);
        if (mine === latest.current) setState({ data });
      } catch (error) {
        if (mine === latest.current) setState((old) => ({ ...old, error: error as ApiError }));
      }
    },
    [id],
  );
  useEffect(() => void load(), [load]);
  useEvent(CHATS_CHANGED, () => load());
  useEvent("visibilitychange", () => document.hidden || load());

  useEffect(() => {
    const { data, error } = state;
    if (document.hidden || !(data || error) || isMissing(error)) return;
    const atWork = data && !error && isActive(data);
    timer.current = atWork
      ? setTimeout(() => load(WAIT_SECONDS), BETWEEN_WAITS_MS)
      : setTimeout(() => load(), POLL_MS);
    return () => clearTimeout(timer.current);
  }, [state, load]);

  return state;
}
