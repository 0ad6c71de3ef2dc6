/** The shapes of the public API, as far as the app reads them. */

export interface Page<T> {
  items: T[];
  next: string | null;
}

export interface Account {
  id: string;
  name: string;
  admin: boolean;
  guidance: string;
}

export interface Status {
  model: string;
  starting: boolean;
  download: { title: string; done: number; total: number } | null;
  notices: string[];
}

export interface Decision {
  id: string;
  kind: "approval" | "question" | "unknown_outcome";
  run_id: string;
  chat_id: string;
  call: string;
  tool: string;
  arguments: Record<string, unknown>;
  reason: string;
  question: string | null;
  rules: string[];
}

export interface Meter {
  tokens: number | null;
  window: number | null;
  basis: "counted" | "estimated" | "unknown";
  cached_share: number | null;
}

export interface Run {
  id: string;
  chat_id: string;
  parent_id: string | null;
  state: "queued" | "running" | "waiting" | "done" | "failed" | "cancelled";
  error: string | null;
  truncated: boolean;
  activity: string | null;
  context: Meter;
  pending: Decision[];
}

export interface ToolCall {
  id: string;
  tool: string;
  arguments: string;
  status:
    | "proposed"
    | "waiting"
    | "running"
    | "ok"
    | "error"
    | "denied"
    | "interrupted"
    | "skipped";
  result: string | null;
}

export interface Message {
  run_id: string;
  seq: number;
  role: "user" | "assistant";
  text: string;
  reasoning: string;
  calls: ToolCall[];
  after_compaction?: boolean;
}

export interface RunWithMessages extends Run {
  messages: Message[];
}

export interface Chat {
  id: string;
  title: string;
}

export interface ChatWithMessages extends Chat {
  messages: Page<Message>;
  runs: Run[];
}
