import { useEffect } from "preact/hooks";

/** For what changes without a word to this page. */
export function usePoll(reload: () => unknown, { wanted = true, everyMs = 3000 } = {}) {
  useEffect(() => {
    if (!wanted) return;
    const timer = setInterval(() => document.hidden || reload(), everyMs);
    return () => clearInterval(timer);
  }, [reload, wanted, everyMs]);
}
