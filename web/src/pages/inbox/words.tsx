import type { Item, ItemOrigin, ItemState, Rating } from "../../types";
import { Tag, type Tone } from "../parts/Sheet";

export const RATINGS: Record<Rating, string> = {
  useful: "Useful",
  acted: "Acted on",
  noise: "Noise",
};

const WAYS: Record<ItemOrigin, string> = {
  api: "Sent by you",
  voice: "Voice",
  zulip: "Zulip",
  webhook: "Webhook",
  alert: "Alert",
  schedule: "Schedule",
  reminder: "Reminder",
};

const STATES: Record<ItemState, [words: string, tone?: Tone]> = {
  working: ["Working"],
  waiting: ["Needs you", "wary"],
  reported: ["Reported"],
  silent: ["Nothing to say"],
  idle: ["No model needed"],
  failed: ["Failed", "bad"],
  cancelled: ["Stopped"],
};

export const originOf = ({ way, source }: Item) =>
  way === "webhook" ? `Webhook ${source}` : WAYS[way];
export const isOpen = ({ state }: Item) => state === "working" || state === "waiting";

export function StateTag({ item }: { item: Item }) {
  if (isOpen(item) && !item.asks)
    return <Tag>{item.deferred ? "Will go on by itself" : "Working"}</Tag>;
  if (item.dismissed) return <Tag>Failed, dismissed</Tag>;
  const [words, tone] = STATES[isOpen(item) ? "waiting" : item.state];
  return <Tag tone={tone}>{words}</Tag>;
}
