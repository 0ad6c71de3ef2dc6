import { useState } from "preact/hooks";
import type { Decision } from "../../types";
import { lazy } from "../../ui/lazy";
import { Problem } from "../../ui/Problem";
import { useAction } from "../../ui/useAction";
import { visible } from "../Arguments";
import { Call, questionOf, Untrusted } from "./Evidence";
import { settle } from "./settle";

const BrowserHelp = lazy(() => import("./BrowserHelp"));
const RequestApproval = lazy(() => import("./RequestApproval"));
const ServerQuestion = lazy(() => import("./ServerQuestion"));
const StandingForm = lazy(() => import("./StandingForm"));

const VERDICTS = {
  approval: { approve: "Approve", deny: "Deny" },
  unknown_outcome: { happened: "It happened", retry: "Run it again", skip: "Skip it" },
};

function Question({ decision }: { decision: Decision }) {
  const { run, busy, error } = useAction((event: SubmitEvent) => {
    event.preventDefault();
    return settle(decision, Object.fromEntries(new FormData(event.target as HTMLFormElement)));
  });
  return (
    <form class="decision" aria-label="Question" onSubmit={run}>
      <h2>{decision.question}</h2>
      <Problem text={error} />
      <div class="actions">
        <input name="answer" aria-label="Your answer" autocomplete="off" required />
        <button type="submit" class="primary" disabled={busy}>
          Answer
        </button>
      </div>
    </form>
  );
}

export function DecisionCard({ decision }: { decision: Decision }) {
  const { run, busy, error } = useAction((verdict: string) => settle(decision, { verdict }));
  const [standing, setStanding] = useState(false);
  if (decision.kind === "question" && decision.tool === "browser")
    return <BrowserHelp decision={decision} />;
  if (decision.kind === "question")
    return decision.form ? (
      <ServerQuestion decision={decision} form={decision.form} />
    ) : (
      <Question decision={decision} />
    );
  if (!decision.call) return <RequestApproval decision={decision} />;

  const approval = decision.kind === "approval";
  return (
    <section class="decision" aria-label={approval ? "Approval" : "Unknown outcome"}>
      <h2>{approval ? visible(questionOf(decision)) : "Did this happen?"}</h2>
      <p>{decision.reason}</p>
      <Call decision={decision} />
      {approval ? (
        <>
          <Untrusted labels={decision.labels} />
          <p class="hint">
            Rule: {decision.rules.join(", ")}
            {decision.expires_at &&
              `. Expires ${new Date(decision.expires_at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" })}.`}
          </p>
        </>
      ) : (
        <p class="hint">
          The call was started, but its result was never recorded, so it may or may not have taken
          effect. Check for yourself first: if it did, running it again does it twice.
        </p>
      )}
      <Problem text={error} />
      <div class="actions">
        {Object.entries(VERDICTS[decision.kind]).map(([verdict, label]) => (
          <button
            key={verdict}
            type="button"
            class={verdict === "approve" && !standing ? "primary" : undefined}
            disabled={busy}
            onClick={() => run(verdict)}
          >
            {label}
          </button>
        ))}
        {decision.can_stand && (
          <button
            type="button"
            class="quiet"
            aria-expanded={standing}
            onClick={() => setStanding(!standing)}
          >
            Don't ask again…
          </button>
        )}
      </div>
      {standing && <StandingForm decision={decision} />}
    </section>
  );
}
