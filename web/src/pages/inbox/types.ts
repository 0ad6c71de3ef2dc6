import type { Labels, ToolCall } from "../../types";

export type Way = "api" | "voice" | "zulip" | "webhook" | "alert" | "schedule" | "reminder";
export type State = "working" | "waiting" | "reported" | "silent" | "idle" | "failed" | "cancelled";
export type Rating = "useful" | "acted" | "noise";

export interface Item {
  id: string;
  chat_id: string;
  /** Its latest try. */
  run_id: string;
  way: Way;
  /** A schedule's or an investigation's id, or the name of a webhook or a conversation. */
  source: string;
  title: string;
  agent: string;
  state: State;
  deferred: string | null;
  /** It has a decision for its owner. */
  asks: boolean;
  report: string | null;
  /** Why it failed, or why Freehold stopped it. */
  error: string | null;
  /** Why it cannot be tried again. */
  retry_refusal: string | null;
  labels: Labels;
  rating: Rating | null;
  dismissed: boolean;
  unread: boolean;
  created_at: string;
}

export interface Evidence {
  tool: string;
  effect: string;
  arguments: string;
  status: ToolCall["status"];
  excerpt: string;
}

export interface Delivery {
  id: string;
  output: string;
  item_id: string | null;
  kind: "report" | "failure" | "decision" | "notice";
  status: "pending" | "sending" | "sent" | "failed" | "uncertain" | "dropped";
  attempts: number;
  detail: string;
  created_at: string;
}

export interface ItemInFull extends Item {
  evidence: Evidence[];
  deliveries: Delivery[];
}

export interface Output {
  name: string;
  service: string;
  own: boolean;
  default: boolean;
}
