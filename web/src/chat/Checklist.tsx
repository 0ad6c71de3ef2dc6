import type { PlanStep } from "../types";
import { visible } from "./Arguments";

/** The model's latest plan for a run. */
export function Checklist({ steps }: { steps: PlanStep[] }) {
  if (!steps.length) return null;
  return (
    <ol class="checklist" aria-label="Plan">
      {steps.map(({ text, done }, at) => (
        <li key={at} data-done={done}>
          <span role="img" aria-label={done ? "Done" : "To do"}>
            {done ? "☑" : "☐"}
          </span>
          <span>{visible(text)}</span>
        </li>
      ))}
    </ol>
  );
}
