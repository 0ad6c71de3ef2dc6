/** The shapes of memories and of proposed skills. */

import type { DataClass } from "../../types";

export interface Relation {
  subject: string;
  predicate: string;
  object: string;
  sole: boolean;
}

export interface Memory {
  id: string;
  text: string;
  scope: "personal" | "project" | "shared";
  project_id: string | null;
  status: "proposed" | "verified" | "rejected" | "superseded";
  data_class: DataClass;
  untrusted: boolean;
  mine: boolean;
  source: string;
  run_id: string | null;
  occurred_at: string;
  created_at: string;
  expires_at: string | null;
  expired: boolean;
  replaces: string | null;
  superseded_by: string | null;
  relations: Relation[];
}

export interface Proposal {
  /** Its chat's. */
  id: string;
  source_chat_id: string;
  state: "pending" | "approved" | "rejected";
  name: string;
  text: string;
  /** The version that it amends. */
  base: string | null;
  diff: string;
  digest: string;
}
