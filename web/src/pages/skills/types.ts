/** The shapes of the skills API. */

import type { DataClass } from "../../types";

export interface Version {
  id: string;
  name: string;
  number: number;
  data_class: DataClass;
  untrusted: boolean;
  source: string;
  text: string;
  created_at: string;
}

export interface Skill {
  name: string;
  description: string;
  /** Null for a shared one, which the operator keeps. */
  version: Version | null;
  text: string;
  files: string[];
}
