import { Tag } from "../parts/Sheet";
import type { Schedule } from "./types";

/** The server's reason for a pause that its owner asked for. */
const BY_ITS_OWNER = "You paused it.";

export const pausedItself = ({ paused }: Schedule) => paused !== null && paused !== BY_ITS_OWNER;

export function StandingTag({ schedule }: { schedule: Schedule }) {
  if (pausedItself(schedule)) return <Tag tone="bad">Paused itself</Tag>;
  if (schedule.paused) return <Tag tone="wary">Paused</Tag>;
  return schedule.next_in_words.length ? <Tag tone="good">On</Tag> : <Tag>Finished</Tag>;
}
