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
  /** The path of a folder that was connected on the page. */
  folder: string | null;
  /** Its folder is empty or gone, and its documents stay until they are removed. */
  is_missing: boolean;
  managed: boolean;
  /** The person can rename all its documents. */
  kept: boolean;
  /** Pictures and recordings of a folder: still to be read, and left out. */
  candidates: number;
  skipped: number;
  /** Scans and photos with some writing that another language may make readable. */
  partly_read: number;
}

export interface Document {
  id: string;
  collection_id: string;
  key: string;
  file_id: string | null;
  added_by: string | null;
  title: string;
  data_class: DataClass;
  state: "pending" | "ready" | "failed" | "candidate" | "skipped";
  problem: string | null;
  path: string | null;
  kind: string | null;
  modified_at: string;
  omissions: string[];
  /** Among the documents with its title, if there are others. */
  is_newest: boolean | null;
}

export interface Excerpt extends Document {
  text: string;
  start: number;
  /** Of the whole text. */
  length: number;
  /** Where the passage that was asked for is now, if it is still there. */
  cited: { start: number; end: number; page: number | null } | null;
  /** The page on which this part starts, and how many there are. */
  page: number | null;
  pages: number;
  page_unit: string;
  links: { name: string; document_id: string | null }[];
}

export interface Found extends Pick<Document, "path" | "kind" | "modified_at" | "is_newest"> {
  page: number | null;
  page_unit: string;
  document_id: string;
  collection_id: string;
  title: string;
  text: string;
  link: string;
  data_class: DataClass;
}
