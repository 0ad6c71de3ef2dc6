import { useRef, useState } from "preact/hooks";
import { newKey } from "../api";
import type { Attachment } from "../types";
import { useAccount } from "../ui/account";
import { stored } from "../ui/stored";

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

/** What has been typed and attached at a place. It outlives a reload, and a visit elsewhere. */
export function useDraft(place: string) {
  const name = slot(useAccount().id, place);
  const [draft, setDraft] = useState(() => stored.read<Unsent>(name) ?? EMPTY);
  // A send can end after the page is left, when the state no longer follows.
  const latest = useRef(draft);
  const change = (edit: (now: Unsent) => Partial<Unsent>) => {
    const next = { ...latest.current, ...edit(latest.current), key: newKey() };
    latest.current = next;
    stored.write(name, next.text || next.files.length ? next : null);
    setDraft(next);
  };
  return [draft, change] as const;
}
