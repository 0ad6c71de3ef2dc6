import { useEffect } from "preact/hooks";

const POLL_MS = 3000;

/** Tasks change without a word to this page. */
export function usePoll(reload: () => unknown) {
  useEffect(() => {
    const timer = setInterval(() => document.hidden || reload(), POLL_MS);
    return () => clearInterval(timer);
  }, [reload]);
}
