/** The shapes of the usage API. */

export type Grouping = "person" | "agent" | "model";

export interface Amounts {
  calls: number;
  prompt_tokens: number;
  cached_tokens: number;
  output_tokens: number;
  dollars: number;
}

export interface Group extends Amounts {
  /** Empty for the agent of a title, or of a request to a model alone. */
  name: string;
  days: Record<string, Amounts>;
}

export interface Report {
  first_day: string;
  last_day: string;
  total: Amounts;
  groups: Group[];
  today_dollars: number;
  month_dollars: number;
  projected_dollars: number;
  caps: {
    task_dollars: number;
    agent_dollars: number;
    day_dollars: number;
    person_dollars: number | null;
    person_tokens: number | null;
  };
}
