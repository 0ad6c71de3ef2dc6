/** The shapes of the public API that only these pages read. */

import type { DataClass } from "../types";

export type Space = "private" | "shared";

export interface Key {
  id: string;
  name: string;
  scopes: string[] | null;
  created_at: string;
  expires_at: string | null;
}

export interface Person {
  id: string;
  name: string;
  admin: boolean;
  groups: string[];
  disabled: boolean;
  sso: boolean;
  runs_per_minute: number | null;
  dollars_per_day: number | null;
  tokens_per_day: number | null;
}

export interface Group {
  name: string;
  grants: string[];
}

export interface Grant {
  name: string;
  description: string;
}

export interface Model {
  name: string;
  url: string | null;
  model: string | null;
  location: string;
  groups: string[];
  removable: boolean;
  default: boolean;
}

export interface Agent {
  name: string;
  description: string;
  listed: boolean;
  data_class: DataClass;
  built_in: boolean;
  own_file: boolean;
  /** Tools that it names, and that their server lacks. */
  missing: string[];
}

export interface AgentFile extends Agent {
  text: string;
  digest: string;
}

export interface FileRef {
  id: string;
  name: string;
  size: number;
}

export interface FileType {
  media_type: string;
  type_name: string;
}

export interface LibraryFile extends FileRef, FileType {
  space: Space;
  data_class: DataClass;
  mine: boolean;
  created_at: string;
}

export interface Entry {
  name: string;
  path: string;
  kind: "file" | "folder" | "other";
  size: number;
}

export interface Project {
  id: string;
  name: string;
  instructions: string;
  files: FileRef[];
}

export interface ToolServer {
  name: string;
  description: string;
  location: string;
  data_class: DataClass;
  state: "ready" | "needs_sign_in" | "needs_secret" | "unavailable";
  problem: string | null;
  signed_in: boolean;
  tools: { name: string; description: string; effect: string }[];
}

export interface Secret {
  name: string;
  stored: boolean;
  servers: string[];
}

export interface StandingApproval {
  id: string;
  tool: string;
  scope: "chat" | "schedule" | "always";
  scope_id: string | null;
  pins: Record<string, unknown>;
  void: boolean;
  created_at: string;
}

export interface Rule {
  name: string;
  file: string;
  line: number;
  kind: string;
  agent: string | null;
  fixed: boolean;
  words: string;
  text: string;
}

export interface Change {
  at: string;
  owner: string;
  tool: string;
  before: string;
  after: string;
  rules_before: string[];
  rules_after: string[];
  run_id: string | null;
  arguments: Record<string, unknown> | null;
}

export interface Replay {
  rules: Rule[];
  only_own_calls: boolean;
  calls: number;
  changed: number;
  changes: Change[];
}

export interface Step {
  seq: number;
  kind: "message" | "model" | "call" | "decision" | "prompt" | "host" | "child" | "route" | "end";
  title: string;
  detail: string | null;
  start_ms: number;
  duration_ms: number | null;
  status: string | null;
  prompt_tokens: number | null;
  cached_tokens: number | null;
  output_tokens: number | null;
  cache_hits: Partial<Record<"device" | "host" | "storage", number>> | null;
  dollars: number | null;
  outcome: string | null;
  rules: string[];
  effect: string | null;
  run_id: string | null;
}
