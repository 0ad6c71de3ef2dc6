/** The shapes of the public API, as far as the app reads them. */

export interface Page<T> {
  items: T[];
  next: string | null;
}

export interface Account {
  id: string;
  name: string;
  admin: boolean;
  sso: boolean;
  groups: string[];
  grants: string[];
  guidance: string;
  erased_at: number | null;
  preferences: Preferences;
  timezone: string | null;
  language: string | null;
}

export interface Preferences {
  theme: "system" | "light" | "dark";
  enter_sends: boolean;
  model: string | null;
}

export interface Options {
  agents: { name: string; description: string; data_class: DataClass }[];
  models: { name: string; location: "local" | "cloud"; can_think: boolean }[];
  default_model: string;
  public_model: string;
}

export type DataClass = "public" | "private" | "local-only";

export interface Labels {
  data_class: DataClass;
  untrusted: boolean;
  sources: string[];
}

export interface Attachment {
  id: string;
  name: string;
  size: number;
  media_type?: string;
}

export interface Project {
  id: string;
  name: string;
}

export type Mode = "desktop" | "compute" | "studio";

export interface Progress {
  title: string;
  done: number;
  /** 0 until the size is known. */
  total: number;
  converting: boolean;
}

export interface Status {
  model: string;
  mode: Mode;
  starting: boolean;
  download: Progress | null;
  notices: string[];
  /** A better built-in model that an admin can switch this home to. */
  upgrade: { name: string; title: string; gigabytes: number } | null;
}

/** What needs a look: reports, dead letters, and schedules that paused themselves. */
export interface InboxSummary {
  unread: number;
  failed: number;
  paused: number;
}

/** JSON Schema as a tool server wrote it. */
export type FieldSchema = Record<string, unknown>;

export interface FormSchema {
  properties: Record<string, FieldSchema>;
  required: unknown[];
}

export interface Decision {
  id: string;
  kind: "approval" | "question" | "unknown_outcome";
  run_id: string;
  chat_id: string | null;
  chat_title: string | null;
  /** Empty where it is about a request to a model. `tool` is then "cloud" or "spend". */
  call: string;
  tool: string;
  arguments: Record<string, unknown>;
  reason: string;
  question: string | null;
  rules: string[];
  labels: Labels;
  preview: string | null;
  /** A `data:` address of what the call would act on. */
  picture: string | null;
  expires_at: string | null;
  can_stand: boolean;
  /** Those for which it can stand. */
  scopes: string[];
  destinations: string[];
  typed: string[];
  form: FormSchema | null;
  link: string | null;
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
  /** The run that started this one, as a subagent or a reviewer. */
  delegator_id: string | null;
  purpose: "summary" | "title" | "subagent" | "review" | "lesson" | "specialist" | null;
  state: "queued" | "running" | "waiting" | "done" | "failed" | "cancelled";
  error: string | null;
  truncated: boolean;
  activity: string | null;
  /** Why a waiting run may not work now. It goes on by itself. */
  deferred: string | null;
  usage: { model_calls: number };
  context: Meter;
  pending: Decision[];
  model: string;
  siblings: string[];
  rating: 1 | -1 | null;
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
  child: string | null;
  /** The memory that it saved or proposed. */
  memory: string | null;
  /** Freehold made the call itself, without asking the model. */
  planned: boolean;
}

/** Something that a run really did, according to its ledger. */
export interface Change {
  kind: "file" | "files" | "reminder" | "memory" | "schedule" | "library" | "call";
  action: "created" | "changed" | "removed" | "proposed" | "done" | "unknown";
  label: string;
  name: string;
  id: string | null;
  link: string | null;
}

export interface PlanStep {
  text: string;
  done: boolean;
}

export interface Message {
  run_id: string;
  seq: number;
  role: "user" | "assistant";
  text: string;
  reasoning: string;
  calls: ToolCall[];
  files?: Attachment[];
  /** The memories, by id, and the skills that came with a person's message. */
  recalled?: Record<string, string>;
  skills?: string[];
  after_compaction?: boolean;
  sources?: { url: string; title: string; read: boolean }[];
  /** Why this reply was not accepted. Its text is then no part of the answer. */
  withdrawn?: string | null;
  /** These four are set on a run's last reply. */
  changes?: Change[] | null;
  plan?: PlanStep[];
  picture_unseen?: boolean;
  not_read?: string[];
}

export interface RunWithMessages extends Run {
  messages: Message[];
}

export interface Chat {
  thinking: boolean | null;
  id: string;
  title: string;
  agent: string;
  model: string | null;
  data_class: DataClass;
  head_id: string | null;
  project_id: string | null;
  pinned: boolean;
  archived: boolean;
  unread: boolean;
  waiting: boolean;
  task: boolean;
  proposal: boolean;
  memory: "off" | "read" | "write";
  updated_at: string;
}

export interface SearchHit {
  chat_id: string;
  title: string;
  run_id: string | null;
  snippet: string;
}

export interface ChatWithMessages extends Chat {
  labels: { data_class: DataClass };
  messages: Page<Message>;
  runs: Run[];
}
