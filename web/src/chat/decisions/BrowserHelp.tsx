import { Link } from "../../router";
import type { Decision } from "../../types";
import { Problem } from "../../ui/Problem";
import { useAction } from "../../ui/useAction";
import { visible } from "../Arguments";
import { settle } from "./settle";

export default function BrowserHelp({ decision }: { decision: Decision }) {
  const { run, busy, error } = useAction((settlement: object) => settle(decision, settlement));
  return (
    <section class="decision" aria-label="Question">
      <h2>{visible(decision.question ?? "")}</h2>
      <p class="hint">Check the address before you type a password. No model sees what you type.</p>
      <Problem text={error} />
      <div class="actions">
        <Link to={decision.link ?? "/browser"} class="button primary">
          Open the browser
        </Link>
        <button type="button" disabled={busy} onClick={() => run({ answer: {} })}>
          I have finished
        </button>
        <button type="button" disabled={busy} onClick={() => run({ verdict: "deny" })}>
          Decline
        </button>
      </div>
    </section>
  );
}
