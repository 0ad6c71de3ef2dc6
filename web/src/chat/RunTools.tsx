import { Link } from "../router";
import type { Run, RunWithMessages } from "../types";
import { useGrant } from "../ui/account";
import { CopyButton } from "../ui/CopyButton";
import { Icon, IconButton } from "../ui/Icon";
import { RememberButton } from "./learning/RememberButton";
import { want } from "./speech/wanted";

export interface RunActions {
  /** Rejects on failure, so that the editor can keep the text. */
  edit: (runId: string, text: string) => Promise<void>;
  regenerate: (runId: string) => void;
  retry: (runId: string) => void;
  stop: (runId: string) => void;
  switchTo: (runId: string) => void;
  rate: (runId: string, rating: Run["rating"]) => void;
}

interface Props {
  run: RunWithMessages;
  /** A run is in progress, so the chat must stay on its branch. */
  busy: boolean;
  actions: RunActions;
}

function Branches({ run, busy, actions }: Props) {
  const { siblings } = run;
  if (siblings.length < 2) return null;
  const at = siblings.indexOf(run.id);
  const go = (step: number) =>
    actions.switchTo(siblings.at((at + step) % siblings.length) ?? run.id);
  return (
    <span class="branches">
      <IconButton icon="previous" label="Previous version" disabled={busy} onClick={() => go(-1)} />
      {at + 1} / {siblings.length}
      <IconButton icon="next" label="Next version" disabled={busy} onClick={() => go(1)} />
    </span>
  );
}

export function RunTools({ run, busy, actions }: Props) {
  const answer = run.messages
    .filter(({ role, text, withdrawn }) => role === "assistant" && !withdrawn && text.trim())
    .map(({ text }) => text.trim())
    .join("\n\n");
  const remembers = useGrant("memory");
  const speaks = useGrant("speech");
  const rate = (rating: 1 | -1) => actions.rate(run.id, run.rating === rating ? null : rating);
  return (
    <div class="run-tools">
      <Branches run={run} busy={busy} actions={actions} />
      {answer && <CopyButton text={answer} label="Copy answer" />}
      {speaks && answer && (
        <IconButton icon="speaker" label="Read aloud" onClick={() => want({ read: run.id })} />
      )}
      <IconButton
        icon="good"
        label="Good answer"
        pressed={run.rating === 1}
        onClick={() => rate(1)}
      />
      <IconButton
        icon="bad"
        label="Bad answer"
        pressed={run.rating === -1}
        onClick={() => rate(-1)}
      />
      {remembers && answer && <RememberButton runId={run.id} answer={answer} />}
      <IconButton
        icon="regenerate"
        label="Regenerate"
        disabled={busy}
        onClick={() => actions.regenerate(run.id)}
      />
      <Link to={`/runs/${run.id}`} class="button quiet">
        <Icon name="timeline" />
        <span class="wide-only">Timeline</span>
      </Link>
    </div>
  );
}
