import { useState } from "preact/hooks";
import { newKey } from "../api";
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

/** A sign-in can end without Sign out, and the next person must not inherit what was typed. */
export function forgetOthersDrafts(account: string) {
  for (const name of stored.names())
    if (name.startsWith("draft:") && !name.startsWith(slot(account, ""))) stored.write(name, null);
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
