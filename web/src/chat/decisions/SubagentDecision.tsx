import { Link } from "../../router";
import type { Decision } from "../../types";
import { DecisionCard } from "./DecisionCard";

export function SubagentDecision({ decision }: { decision: Decision }) {
  return (
    <div class="reply">
      <p class="hint">
        From a subagent · <Link to={`/runs/${decision.run_id}`}>See what it has done</Link>
      </p>
      <DecisionCard decision={decision} />
    </div>
  );
}
