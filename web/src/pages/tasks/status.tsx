import type { TaskState, TaskSummary } from "../../types";
import { Tag, type Tone } from "../parts/Sheet";

/** A state, with the waits that need nobody told apart. */
export type TaskStatus = TaskState | "waiting_for_slot" | "deferred";

const WORDS: Record<TaskStatus, [words: string, tone?: Tone]> = {
  running: ["Running"],
  waiting_for_slot: ["Waiting for a slot"],
  deferred: ["Will go on by itself"],
  blocked: ["Needs you", "wary"],
  ready_for_review: ["Ready for review", "good"],
  interrupted: ["Interrupted", "bad"],
  failed: ["Failed", "bad"],
  accepted: ["Accepted", "good"],
  cancelled: ["Cancelled"],
};

export function statusOf(task: TaskSummary): TaskStatus {
  if (task.waiting_for_slot) return "waiting_for_slot";
  return task.state === "running" && task.deferred ? "deferred" : task.state;
}

export const isClosed = ({ state }: TaskSummary) => state === "accepted" || state === "cancelled";
export const isActive = (task: TaskSummary) => task.state === "running" || task.waiting_for_slot;

export function StatusTag({ task }: { task: TaskSummary }) {
  const [words, tone] = WORDS[statusOf(task)];
  return <Tag tone={tone}>{words}</Tag>;
}
