import type { DataClass } from "../../types";

export interface When {
  cron?: string | null;
  /** With no offset, it is in the time zone. */
  at?: string | null;
  timezone: string;
}

export interface Check {
  tool: string;
  arguments: Record<string, unknown>;
  contains?: string | null;
  lacks?: string | null;
}

export interface Definition extends When {
  title: string;
  text: string;
  agent: string;
  check: Check | null;
  program: string | null;
  /** With null, its owner's usual ones. */
  outputs: string[] | null;
  data_class: DataClass;
  rules: string;
  /** Its text is delivered as it is, with no agent. */
  reminder: boolean;
}

export interface Schedule {
  id: string;
  definition: Definition;
  /** It changes whenever the definition does. */
  digest: string;
  words: string;
  next_in_words: string[];
  /** Why it is paused. */
  paused: string | null;
  paused_itself: boolean;
  file: string | null;
  failures: number;
  skipped: number;
  /** Why its present run cannot work now. */
  deferred: string | null;
}

export type Kind = "useful" | "acted" | "noise" | "unrated" | "silent" | "failed";

export interface Usefulness {
  days: ({ day: string } & Record<Kind, number>)[];
  ratings: number;
  share: number | null;
  recent_noise: number;
}
