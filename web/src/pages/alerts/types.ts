export interface Investigation {
  id: string;
  title: string;
  agent: string;
  /** With `resolved`, its alerts are over and its run is not. */
  state: "gathering" | "open" | "resolved" | "closed";
  storm: boolean;
  starts_at: string;
  item_id: string | null;
  alerts: number;
  firing: number;
  repeats: number;
  truncated: number;
  /** Alerts of which the agent is told only as a count. */
  only_counted: number;
  created_at: string;
}

export interface Alert {
  id: string;
  started: string;
  labels: Record<string, string>;
  annotations: Record<string, string>;
  repeats: number;
  resolved_at: string | null;
}
