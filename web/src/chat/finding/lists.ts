import { createContext } from "preact";
import { useCallback, useContext, useState } from "preact/hooks";
import { patch } from "../../api";
import type { Chat } from "../../types";
import { hasInbox, useAccount, useGrant } from "../../ui/account";
import { useEvent } from "../../ui/useEvent";
import { usePoll } from "../../ui/usePoll";
import { useResource } from "../../ui/useResource";

export const CHATS_CHANGED = "freehold:chats";
export const chatsChanged = () => void dispatchEvent(new Event(CHATS_CHANGED));
export const changeChat = (id: string, changes: Partial<Chat>) =>
  patch(`/chats/${id}`, changes).then(chatsChanged);

const POLL_MS = 5000;
const STEP = 50;
const MOST = 1000;

/** The newest chats that match a filter, and a way to see more of them. */
export function useChats(filter: string) {
  const [limit, setLimit] = useState(STEP);
  const chats = useResource(`/chats?${filter}&limit=${limit}`);
  useEvent(CHATS_CHANGED, chats.reload);
  const more = chats.data?.next && limit < MOST ? () => setLimit(limit + STEP) : undefined;
  return { ...chats, more };
}

export function useListsSource() {
  const recent = useChats("archived=false&pinned=false");
  const pinned = useChats("archived=false&pinned=true");
  const decisions = useResource("/decisions");
  const projects = useResource("/projects");
  const options = useResource("/options");
  const proposedSkills = useResource(useGrant("skills") ? "/proposals" : null);
  const proposedMemories = useResource(useGrant("memory") ? "/memories?status=proposed" : null);
  const inbox = useResource(hasInbox(useAccount().grants) ? "/inbox/summary" : null);
  const waiting = [decisions, proposedSkills, proposedMemories, inbox];
  useEvent(CHATS_CHANGED, () => Promise.all([...waiting, projects].map((list) => list.reload())));
  useEvent("popstate", options.reload);

  // Runs end, and other devices write, without a word to this page.
  const polled = [recent, pinned, ...waiting].map((list) => list.reload);
  const poll = useCallback(() => polled.map((reload) => reload()), polled);
  usePoll(poll, { everyMs: POLL_MS });

  return { recent, pinned, decisions, proposedSkills, proposedMemories, inbox, projects, options };
}

type Lists = ReturnType<typeof useListsSource>;
export const ListsContext = createContext<Lists | null>(null);
export const useLists = () => useContext(ListsContext) as Lists;
