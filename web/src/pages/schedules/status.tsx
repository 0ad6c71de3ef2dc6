import type { Schedule } from "../../types";
import { Tag } from "../parts/Sheet";

export function StatusTag({ schedule }: { schedule: Schedule }) {
  if (schedule.paused_itself) return <Tag tone="bad">Paused itself</Tag>;
  if (schedule.paused) return <Tag tone="wary">Paused</Tag>;
  if (schedule.deferred) return <Tag>Will go on by itself</Tag>;
  return schedule.next_in_words.length ? <Tag tone="good">On</Tag> : <Tag>Finished</Tag>;
}
