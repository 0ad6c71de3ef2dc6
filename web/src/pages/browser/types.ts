export interface Tab {
  id: number;
  /** The chat or subagent that has it. Empty for the owner's own. */
  job: string;
  url: string;
  title: string;
  note: string;
}

export interface BrowserState {
  held: boolean;
  tabs: Tab[];
  problem: string | null;
}

export interface Gesture {
  kind: "click" | "drag" | "scroll" | "text" | "key" | "back" | "reload" | "close";
  text?: string;
  down?: number;
  [detail: string]: unknown;
}
