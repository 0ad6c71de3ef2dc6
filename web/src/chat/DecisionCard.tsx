import { post } from "../api";
import type { Decision, Labels } from "../types";
import { Problem } from "../ui/Problem";
import { useAction } from "../ui/useAction";
import { Arguments, visible } from "./Arguments";
import { chatsChanged } from "./finding/lists";

const VERDICTS = {
  approval: { approve: "Approve", deny: "Deny" },
  unknown_outcome: { happened: "It happened", retry: "Run it again", skip: "Skip it" },
};

function Preview({ text }: { text: string }) {
  if (!/^@@ /m.test(text)) return <p class="decision-preview">{visible(text)}</p>;
  return (
    <pre class="decision-diff" tabIndex={0}>
      {visible(text)
        .split("\n")
        .map((line, at) => (
          <span key={at} data-sign={line[0]}>{`${line}\n`}</span>
        ))}
    </pre>
  );
}

function Untrusted({ labels }: { labels: Labels }) {
  if (!labels.untrusted) return <p class="hint">This run has read no untrusted content.</p>;
  return (
    <div class="untrusted">
      <p>
        <strong>This run has read untrusted content,</strong> which may have suggested this call.
      </p>
      <ul>
        {labels.sources.map((source) => (
          <li key={source}>
            <code>{visible(source)}</code>
          </li>
        ))}
      </ul>
    </div>
  );
}

export function DecisionCard({ decision }: { decision: Decision }) {
  const settle = useAction((body: unknown) =>
    post(`/decisions/${decision.id}`, body).then(chatsChanged),
  );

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
      <p>{decision.reason}</p>
      <Arguments values={decision.arguments} />
      {decision.preview && <Preview text={decision.preview} />}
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
