import { useCallback, useEffect, useLayoutEffect, useState } from "preact/hooks";
import { get } from "../api";
import type { ChatWithMessages, Run, RunWithMessages } from "../types";
import { useEvent } from "../ui/useEvent";
import { useResource } from "../ui/useResource";
import { CHATS_CHANGED, changeChat, chatsChanged, useLists } from "./finding/lists";
import { isOver, useLiveRun } from "./useLiveRun";

const WATCHED = ["head_id", "title", "unread", "waiting", "model", "data_class", "memory"] as const;

const askedIn = (run?: Run) => run?.pending.map(({ id }) => id).join();

function runsOf(page: ChatWithMessages): RunWithMessages[] {
  return page.runs.map((run) => ({
    ...run,
    progress: null,
    messages: page.messages.items.filter((message) => message.run_id === run.id),
  }));
}

/** The newest page of the branch, after the runs already loaded that lead up to it. */
function withNewest(old: RunWithMessages[], page: RunWithMessages[]) {
  const earlier = old.slice(0, old.findIndex(({ id }) => id === page[0]?.parent_id) + 1);
  const newest = page.map((fresh) => {
    const known = old.findLast(({ id }) => id === fresh.id);
    if (!known) return fresh;
    // A run in progress has a stream of its own, which may be ahead of this page.
    return !isOver(fresh) || JSON.stringify(known) === JSON.stringify(fresh) ? known : fresh;
  });
  return [...earlier, ...newest];
}

/** A chat and the runs of its current branch, oldest first, kept current. */
export function useChat(id: string) {
  const { data, error, reload } = useResource(`/chats/${id}`);
  const [runs, setRuns] = useState<RunWithMessages[]>([]);
  useLayoutEffect(() => data && setRuns((old) => withNewest(old, runsOf(data))), [data]);
  useEvent(CHATS_CHANGED, reload);

  const update = useCallback((runId: string, changes: Partial<RunWithMessages>) => {
    setRuns((old) => old.map((run) => (run.id === runId ? { ...run, ...changes } : run)));
  }, []);
  const follow = useCallback(
    (run: RunWithMessages) => {
      update(run.id, run);
      if (isOver(run) || run.state === "waiting" || run.pending.length) chatsChanged();
    },
    [update],
  );

  // The sidebar's lists are polled, and so show what another device has done here.
  const { recent, pinned } = useLists();
  const listed = [recent, pinned]
    .flatMap((list) => list.data?.items ?? [])
    .find((chat) => chat.id === id);
  useEffect(() => {
    if (data && listed && WATCHED.some((field) => listed[field] !== data[field])) reload();
  }, [listed]);

  const last = runs.at(-1);
  const active = last && !isOver(last) ? last : undefined;
  const { refresh, ...live } = useLiveRun(active?.id, follow);
  // The run's stream says nothing when a subagent's decision is settled.
  useEffect(() => {
    if (askedIn(data?.runs.at(-1)) !== askedIn(active)) refresh();
  }, [data]);

  // The model's title comes from a run of its own, a moment after the first answer.
  const awaitsTitle = runs.length === 1 && !active && data?.title.endsWith("…");
  useEffect(() => {
    if (!awaitsTitle) return;
    const timers = [500, 2000].map((delay) => setTimeout(chatsChanged, delay));
    return () => timers.forEach(clearTimeout);
  }, [awaitsTitle]);

  useEffect(() => {
    // If this fails, the mark stays until the chat is next loaded.
    if (data?.unread && !document.hidden) changeChat(id, { unread: false }).catch(console.warn);
  }, [data, id]);

  const earlier = runs[0]?.parent_id;
  const loadEarlier = async () => {
    const page = runsOf(await get(`/chats/${id}?cursor=${earlier}`));
    setRuns((old) => (old[0]?.parent_id === earlier ? [...page, ...old] : old));
  };

  return {
    chat: data,
    error,
    runs,
    active,
    reload,
    update,
    loadEarlier: earlier ? loadEarlier : undefined,
    ...live,
  };
}
