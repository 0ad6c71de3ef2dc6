/** The shapes of the knowledge API. Places in a text count code points. */

import type { DataClass } from "../../types";

export interface Counts {
  documents: number;
  pending: number;
  failed: number;
}

export interface Overview extends Counts {
  problem: string | null;
}

export interface Collection extends Counts {
  id: string;
  name: string;
  project_id: string | null;
  group_name: string | null;
  source: "library" | "folder" | "paperless";
  /** The least that its documents have. */
  data_class: DataClass;
  canonical: boolean;
  problem: string | null;
  managed: boolean;
}

export interface Document {
  id: string;
  collection_id: string;
  key: string;
  file_id: string | null;
  added_by: string | null;
  title: string;
  data_class: DataClass;
  state: "pending" | "ready" | "failed";
  problem: string | null;
}

export interface Excerpt extends Document {
  text: string;
  start: number;
  /** Of the whole text. */
  length: number;
  /** Where the passage that was asked for is now, if it is still there. */
  cited: { start: number; end: number } | null;
  links: { name: string; document_id: string | null }[];
}

export interface Found {
  document_id: string;
  collection_id: string;
  title: string;
  text: string;
  link: string;
  data_class: DataClass;
}
