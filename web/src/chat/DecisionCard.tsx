import { post } from "../api";
import type { Decision } from "../types";
import { Problem } from "../ui/Problem";
import { useAction } from "../ui/useAction";
import { Arguments } from "./Arguments";

const VERDICTS = {
  approval: { approve: "Approve", deny: "Deny" },
  unknown_outcome: { happened: "It happened", retry: "Run it again", skip: "Skip it" },
};

export function DecisionCard({ decision }: { decision: Decision }) {
  const settle = useAction((body: unknown) => post(`/decisions/${decision.id}`, body));

  if (decision.kind === "question") {
    const answer = (event: SubmitEvent) => {
      event.preventDefault();
      settle.run(Object.fromEntries(new FormData(event.target as HTMLFormElement)));
    };
    return (
      <form class="decision" aria-label="Question" onSubmit={answer}>
        <h2>{decision.question}</h2>
        <Problem text={settle.error} />
        <div class="actions">
          <input name="answer" aria-label="Your answer" autocomplete="off" required />
          <button type="submit" class="primary" disabled={settle.busy}>
            Answer
          </button>
        </div>
      </form>
    );
  }

  const approval = decision.kind === "approval";
  return (
    <section class="decision" aria-label={approval ? "Approval" : "Unknown outcome"}>
      <h2>{approval ? `Allow this call to ${decision.tool}?` : "Did this happen?"}</h2>
      <p>
        {decision.reason} {approval && <span class="hint">Rule: {decision.rules.join(", ")}</span>}
      </p>
      <Arguments values={decision.arguments} />
      <Problem text={settle.error} />
      <div class="actions">
        {Object.entries(VERDICTS[decision.kind]).map(([verdict, label]) => (
          <button
            key={verdict}
            type="button"
            class={verdict === "approve" ? "primary" : undefined}
            disabled={settle.busy}
            onClick={() => settle.run({ verdict })}
          >
            {label}
          </button>
        ))}
      </div>
    </section>
  );
}
