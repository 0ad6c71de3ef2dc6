import { useEffect, useRef, useState } from "preact/hooks";
import { get } from "../api";
import type { Run, RunWithMessages } from "../types";
import { useEvent } from "../ui/useEvent";

export interface Draft {
  text: string;
  reasoning: string;
}

const RECONNECT_MS = 1000;
const SUBAGENT_MS = 3000;

export const isOver = (run: Run) => ["done", "failed", "cancelled"].includes(run.state);
export const awaitsSubagent = (run: Run) =>
  run.state === "waiting" && !run.pending.length && !run.deferred;

/** Follows a run: passes on each new state of it, and returns its streamed text by turn. */
export function useLiveRun(runId: string | undefined, onUpdate: (run: RunWithMessages) => void) {
  const [drafts, setDrafts] = useState<Record<number, Draft>>({});
  const [offline, setOffline] = useState(false);
  const refresher = useRef<() => void>(undefined);

  // A browser keeps six connections to a server, and tabs left open would use them all up.
  const [hidden, setHidden] = useState(document.hidden);
  useEvent("visibilitychange", () => setHidden(document.hidden));

  useEffect(() => {
    if (!runId || hidden) return;
    let source: EventSource;
    let timer: number;
    let subagentTimer: number;
    let stopped = false;
    let fetching = false;
    let stale = false;

    // Events come in bursts, and one fetch at a time keeps the replies in order.
    const refresh = async () => {
      stale = true;
      if (fetching) return;
      fetching = true;
      while (stale && !stopped) {
        stale = false;
        const run = await get(`/runs/${runId}`).catch(() => null);
        if (stopped) return;
        setOffline(!run);
        if (run) onUpdate(run);
        // A subagent that begins or ends a wait for an outage makes no event in this run.
        clearTimeout(subagentTimer);
        if (run?.state === "waiting" && !run.pending.length) {
          subagentTimer = setTimeout(refresh, SUBAGENT_MS);
        }
      }
      fetching = false;
    };

    const connect = () => {
      source = new EventSource(`/api/runs/${runId}/events`);
      const on = (name: string, change: (draft: Draft, text: string) => Draft) =>
        source.addEventListener(name, (event) => {
          const { turn, text } = JSON.parse(event.data);
          const empty = { text: "", reasoning: "" };
          setDrafts((old) => ({ ...old, [turn]: change(old[turn] ?? empty, text) }));
        });
      on("token", (draft, text) => ({ ...draft, text: draft.text + text }));
      on("reasoning", (draft, text) => ({ ...draft, reasoning: draft.reasoning + text }));
      on("reset", () => ({ text: "", reasoning: "" }));
      source.addEventListener("ledger", refresh);
      source.addEventListener("progress", refresh);
      // Each connection starts with all the text so far.
      source.onopen = () => setDrafts({});
      // The browser would not reconnect after an error status, such as a proxy's 502.
      source.onerror = () => {
        source.close();
        refresh();
        timer = setTimeout(connect, RECONNECT_MS);
      };
    };

    refresher.current = refresh;
    connect();
    return () => {
      stopped = true;
      source.close();
      clearTimeout(timer);
      clearTimeout(subagentTimer);
      setDrafts({});
      setOffline(false);
    };
  }, [runId, onUpdate, hidden]);

  return { drafts, offline, refresh: () => refresher.current?.() };
}
