/** The shapes of the models and host APIs. */

import type { Mode, Progress } from "../../types";

export interface Profile {
  state: "stopped" | "downloading" | "starting" | "running" | "failed";
  title: string;
  engine: string;
  gpu: string | null;
  speculation: string;
  /** Null if it takes the whole budget. */
  memory_mib: number | null;
  /** The host mode allows it. */
  allowed: boolean;
  /** This person keeps it loaded. */
  held: boolean;
  download: Progress | null;
  failure: string | null;
}

export interface Price {
  input: number;
  output: number;
  cached: number | null;
}

/** What an admin has set on the page. Whatever is missing follows the model's settings. */
export interface Tuning {
  size?: string;
  thinking?: string;
  thinking_budget?: number;
  temperature?: number;
  top_p?: number;
  top_k?: number;
  min_p?: number;
  presence_penalty?: number;
}

/** Where a model runs, what it costs, and which chats go to it unasked. */
export interface Standing {
  location: "local" | "cloud";
  /** False while its server has not said where it runs. */
  location_known: boolean;
  relayed_to: string | null;
  price: Price | null;
  price_from: "page" | "settings" | "server" | "assumed" | null;
  default: boolean;
  /** It was made the default. If it is a cloud model, it gets only public chats. */
  preferred: boolean;
}

export interface OfferedModel extends Standing {
  name: string;
  granted: boolean;
  healthy: boolean;
  /** Runs escalate to it. */
  in_lane: boolean;
  capabilities: string[];
  latency: string;
  window: number | null;
  is_small: boolean;
  tuning: Tuning;
  calls_in_flight: number;
  calls_waiting: number;
  /** Null for a server that Freehold does not start. */
  profile: Profile | null;
}

export interface ModeRules {
  /** Patterns, with `*`. */
  profiles: string[];
  concurrency: number | null;
  background: boolean;
}

export interface Artifact {
  name: string;
  title: string;
  repository: string | null;
  gigabytes: number | null;
  downloaded: boolean;
  /** Its vision projector is still to be downloaded. */
  lacks_projector: boolean;
  choosable: boolean;
  chosen: boolean;
  download: Progress | null;
  problem: string | null;
}

export interface Host {
  mode: Mode;
  modes: Record<Mode, ModeRules>;
  memory_budget_mib: number;
  idle_gpus: string[];
  artifacts: Artifact[];
}
