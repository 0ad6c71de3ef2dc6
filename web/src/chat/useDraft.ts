import { useState } from "preact/hooks";
import { get, newKey } from "../api";
import type { Attachment } from "../types";
import { useAccount } from "../ui/account";
import { stored } from "../ui/stored";
import { useStored } from "../ui/useStored";

export interface Unsent {
  text: string;
  files: Attachment[];
  /** Stays the same until the draft changes, so that sending again cannot send twice. */
  key: string;
}

const EMPTY: Unsent = { text: "", files: [], key: "" };
const slot = (account: string, place: string) => `draft:${account}:${place}`;

export const forgetDraft = (account: string, place: string) =>
  stored.write(slot(account, place), null);

/**
 * Drops the drafts of other accounts, of this one from before its data was erased, and of chats
 * that have been deleted. Any of those may have happened in another browser.
 */
export function forgetStaleDrafts(account: string, erasedAt: number | null) {
  const erasure = `erased:${account}`;
  const wasErased = stored.read(erasure) !== erasedAt;
  stored.write(erasure, erasedAt);
  for (const name of stored.names().filter((name) => name.startsWith("draft:"))) {
    const forget = () => stored.write(name, null);
    const [, chat] = /^(?:task:)?([0-9a-f]{25})$/.exec(name.replace(slot(account, ""), "")) ?? [];
    if (wasErased || !name.startsWith(slot(account, ""))) forget();
    else if (chat) get(`/chats/${chat}`).catch(({ status }) => status === 404 && forget());
  }
}

/** What has been typed and attached at a place. It outlives a reload, and a visit elsewhere. */
export function useDraft(place: string) {
  const [draft, store] = useStored(slot(useAccount().id, place), EMPTY);
  const change = (edit: (now: Unsent) => Partial<Unsent>) =>
    store((now) => {
      const next = { ...now, ...edit(now), key: newKey() };
      return next.text || next.files.length ? next : null;
    });
  return [draft, change] as const;
}

/** What was picked for a chat that is yet to begin. It lasts as long as the draft does. */
export function usePicks<T>(place: string) {
  const [fresh] = useState(newKey);
  const empty = { picked: {} as Partial<T>, key: fresh };
  return useStored(slot(useAccount().id, `picks:${place}`), empty);
}
