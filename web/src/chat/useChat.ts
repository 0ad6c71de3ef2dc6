import { useCallback, useEffect, useState } from "preact/hooks";
import { get } from "../api";
import type { ChatWithMessages, RunWithMessages } from "../types";
import { useResource } from "../ui/useResource";
import { isOver, useLiveRun } from "./useLiveRun";

function runsOf(page: ChatWithMessages): RunWithMessages[] {
  return page.runs.map((run) => ({
    ...run,
    messages: page.messages.items.filter((message) => message.run_id === run.id),
  }));
}

/** A chat's runs, oldest first, kept current while the last one is in progress. */
export function useChat(id: string) {
  const { data, error, reload } = useResource<ChatWithMessages>(`/chats/${id}`);
  const [runs, setRuns] = useState<RunWithMessages[]>([]);

  const merge = useCallback((...fresh: RunWithMessages[]) => {
    setRuns((old) => {
      const byId = new Map(old.map((run) => [run.id, run]));
      for (const run of fresh) {
        const known = byId.get(run.id);
        if (!known || !isOver(known)) byId.set(run.id, run);
      }
      return [...byId.values()].sort((a, b) => (a.id < b.id ? -1 : 1));
    });
  }, []);
  useEffect(() => data && merge(...runsOf(data)), [data, merge]);

  const last = runs.at(-1);
  const active = last && !isOver(last) ? last : undefined;
  // The model's title comes from a run of its own, a moment after the first answer.
  const awaitsTitle = runs.length === 1 && !active && data?.title.endsWith("…");
  useEffect(() => {
    if (!awaitsTitle) return;
    const timers = [500, 2000, 6000, 20000].map((delay) => setTimeout(reload, delay));
    return () => timers.forEach(clearTimeout);
  }, [awaitsTitle, reload]);

  const earlier = runs[0]?.parent_id;
  const loadEarlier = async () =>
    merge(...runsOf(await get<ChatWithMessages>(`/chats/${id}?cursor=${earlier}`)));

  return {
    title: data?.title,
    error,
    runs,
    active,
    reload,
    loadEarlier: earlier ? loadEarlier : undefined,
    ...useLiveRun(active?.id, merge),
  };
}
