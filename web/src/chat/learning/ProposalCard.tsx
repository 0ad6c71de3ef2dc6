import { useEffect } from "preact/hooks";
import { post } from "../../api";
import { Link } from "../../router";
import { Pending } from "../../ui/Pending";
import { Problem } from "../../ui/Problem";
import { useAction } from "../../ui/useAction";
import { useResource } from "../../ui/useResource";
import { visible } from "../Arguments";
import { Preview } from "../decisions/Evidence";
import { chatsChanged } from "../finding/lists";

interface Props {
  chatId: string;
  /** The chat's latest run, which may have revised or settled it. */
  headId: string | null;
  busy: boolean;
}

export default function ProposalCard({ chatId, headId, busy }: Props) {
  const { data: proposal, error, reload } = useResource(`/proposals/${chatId}`);
  useEffect(() => void reload(), [headId, busy]);
  const settle = useAction((verdict: string) =>
    post(`/proposals/${chatId}`, { verdict, digest: proposal?.digest })
      .finally(reload)
      .finally(chatsChanged),
  );
  if (!proposal) return <Pending error={error} />;
  if (proposal.state !== "pending") return <Problem text={settle.error} />;
  if (busy) return null;

  return (
    <section class="decision" aria-label="Proposed skill">
      <h2>
        {proposal.base ? "Change" : "Save"} the skill {proposal.name}?
      </h2>
      <pre class="exact-text">{visible(proposal.text)}</pre>
      {proposal.base && (
        <details open>
          <summary>What changes</summary>
          <Preview text={proposal.diff} />
        </details>
      )}
      <p class="hint">
        This exact text is saved, for you alone. It was learned from{" "}
        <Link to={`/chats/${proposal.source_chat_id}`}>the source chat</Link>. To have it changed,
        write below.
      </p>
      <Problem text={settle.error} />
      <div class="actions">
        <button
          type="button"
          class="primary"
          disabled={settle.busy}
          onClick={() => settle.run("approve")}
        >
          Approve
        </button>
        <button type="button" disabled={settle.busy} onClick={() => settle.run("reject")}>
          Reject
        </button>
      </div>
    </section>
  );
}
