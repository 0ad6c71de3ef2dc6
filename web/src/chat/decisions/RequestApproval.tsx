import { dollars, moment } from "../../pages/parts/format";
import type { Decision } from "../../types";
import { Problem } from "../../ui/Problem";
import { useAction } from "../../ui/useAction";
import { visible } from "../Arguments";
import { settle } from "./settle";

function wordsOf({ tool, arguments: terms }: Decision) {
  if (tool === "cloud")
    return {
      title: `Send this chat to the cloud model ${terms.model}?`,
      approve: "Send to the cloud",
      deny: "Keep it local",
    };
  if (typeof terms.dollars === "number")
    return {
      title: "Let this task spend more?",
      approve: `Raise the cap to ${dollars(terms.dollars)}`,
      deny: "Spend no more",
    };
  return {
    title: "Wait until the budget has room?",
    approve: "Wait for room",
    deny: "Do not wait",
  };
}

/** An approval that is about a request to a model, and not about a tool call. */
export default function RequestApproval({ decision }: { decision: Decision }) {
  const { run, busy, error } = useAction((verdict: string) => settle(decision, { verdict }));
  const { title, approve, deny } = wordsOf(decision);
  return (
    <section class="decision" aria-label="Approval">
      <h2>{title}</h2>
      {/* It can quote a model's own words. */}
      <p class="decision-preview">{visible(decision.reason)}</p>
      <p class="hint">
        If you decline, it goes on with a local model where it can, and otherwise ends.
        {decision.expires_at && ` Expires ${moment(decision.expires_at)}.`}
      </p>
      <Problem text={error} />
      <div class="actions">
        <button type="button" class="primary" disabled={busy} onClick={() => run("approve")}>
          {approve}
        </button>
        <button type="button" disabled={busy} onClick={() => run("deny")}>
          {deny}
        </button>
      </div>
    </section>
  );
}
