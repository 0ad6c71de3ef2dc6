/** The shapes of the tasks API. */

import type { DataClass, Decision } from "../../types";

export type State =
  "running" | "blocked" | "ready_for_review" | "interrupted" | "failed" | "accepted" | "cancelled";

export interface Summary {
  id: string;
  state: State;
  waiting_for_slot: boolean;
  /** Why it may not work now. It goes on by itself. */
  deferred: string | null;
  chat_id: string;
  run_id: string;
  created_at: string;
  data_class: DataClass;
  title: string | null;
  repository: string | null;
}

export interface Assignment {
  objective: string;
  boundaries: string;
  evidence_wanted: string;
  repository: string | null;
  revision: string | null;
  branch: string | null;
  handed_over: boolean;
  notify: string | null;
  thread: string | null;
  review: boolean;
  account: string;
}

export interface ChangedFile {
  path: string;
  added: number | null;
  removed: number | null;
  size: number | null;
}

export interface Evidence {
  commit: string | null;
  files: ChangedFile[];
  file_count: number;
  /** In the checkout, and not in the diff. */
  omitted: string[];
  commands: { command: string; exit_code: number | null; run: string; seq: number }[];
  command_count: number;
}

export interface Review {
  run: string;
  findings: string[] | null;
  answer: string | null;
}

export interface Delivery {
  id: string;
  state: State;
  status: "pending" | "sending" | "sent" | "failed" | "uncertain";
  attempts: number;
  detail: string;
}

export interface Task extends Summary {
  assignment: Assignment | null;
  checkpoints: { at: string; text: string }[];
  question: string | null;
  pending: Decision[];
  result: string | null;
  claims: string | null;
  evidence: Evidence | null;
  reviews: Review[];
  error: string | null;
  deliveries: Delivery[];
}

export interface TaskOptions {
  slots: number;
  running: number;
  repositories: string[];
  return_addresses: { name: string; needs_thread: boolean }[];
  review: boolean;
}
