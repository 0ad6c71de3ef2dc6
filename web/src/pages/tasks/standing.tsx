import { Tag, type Tone } from "../parts/Sheet";
import type { State, Summary } from "./types";

/** A state, with the waits that need nobody told apart. */
export type Standing = State | "waiting_for_slot" | "deferred";

const WORDS: Record<Standing, [words: string, tone?: Tone]> = {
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

export function standingOf(task: Summary): Standing {
  if (task.waiting_for_slot) return "waiting_for_slot";
  return task.state === "running" && task.deferred ? "deferred" : task.state;
}

export const isClosed = ({ state }: Summary) => state === "accepted" || state === "cancelled";
export const isAtWork = (task: Summary) => task.state === "running" || task.waiting_for_slot;

export function StandingTag({ task }: { task: Summary }) {
  const [words, tone] = WORDS[standingOf(task)];
  return <Tag tone={tone}>{words}</Tag>;
}
