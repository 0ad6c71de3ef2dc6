import { useEffect, useState } from "preact/hooks";
import { get, post } from "../../api";
import { Link } from "../../router";
import type { Proposal } from "../../types";
import { TitledDialog } from "../../ui/Dialog";
import { Problem } from "../../ui/Problem";
import { useAction } from "../../ui/useAction";
import { useEvent } from "../../ui/useEvent";
import { chatsChanged } from "../finding/lists";
import { isOver } from "../useLiveRun";

const POLL_MS = 700;

/** Has a chat reviewed, and gives the proposal that came of it, or null. */
async function review(chatId: string, signal: AbortSignal) {
  const { run_id } = await post(`/chats/${chatId}/learn`);
  while (!signal.aborted) {
    const run = await get(`/runs/${run_id}`);
    if (isOver(run) && run.state !== "done") throw new Error(run.error ?? "It was stopped.");
    if (isOver(run)) break;
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
  chatsChanged();
  const { items } = await get("/proposals");
  // Ids sort by time, which tells this review's proposal from an earlier one's.
  return items.find(({ id, source_chat_id }) => source_chat_id === chatId && id > run_id) ?? null;
}

export function LearnDialog({ chatId, onClose }: { chatId: string; onClose: () => void }) {
  const [proposal, setProposal] = useState<Proposal | null>();
  const { run, error } = useAction((signal: AbortSignal) =>
    review(chatId, signal).then(setProposal),
  );
  useEffect(() => {
    const control = new AbortController();
    run(control.signal);
    return () => control.abort();
  }, [chatId]);
  useEvent("popstate", onClose);

  return (
    <TitledDialog title="Learn a skill" onClose={onClose}>
      <Problem text={error} />
      <div role="status">
        {proposal === undefined && !error && (
          <p class="working">
            Reviewing this chat. You can close this: a proposal will wait for you under Skills.
          </p>
        )}
        {proposal === null && <p>The review found nothing worth keeping as a skill.</p>}
        {proposal && (
          <p>
            Freehold proposes {proposal.base ? "a change to the" : "the"} skill{" "}
            <code>{proposal.name}</code>. Nothing is saved until you approve it.
          </p>
        )}
      </div>
      {proposal && (
        <div class="actions">
          <Link to={`/chats/${proposal.id}`} class="button primary">
            Open the proposal
          </Link>
        </div>
      )}
    </TitledDialog>
  );
}
