import type { RunWithMessages } from "../types";
import { useLists } from "./finding/lists";

/** By run, the model that answered, where it is in the cloud or is not the one before. */
export function useModelLabels(runs: RunWithMessages[]) {
  const models = useLists().options.data?.models ?? [];
  const answerers = new Map<string, string>();
  let before: string | undefined;
  for (const { id, model, usage, messages } of runs) {
    // Freehold writes some answers itself, and a run that waits has a model but no answer yet.
    if (!usage.model_calls || !messages.some(({ role }) => role === "assistant")) continue;
    if (models.some(({ name, location }) => name === model && location === "cloud"))
      answerers.set(id, `${model}, a cloud model`);
    else if (before && before !== model) answerers.set(id, model);
    before = model;
  }
  return answerers;
}
