import { remove } from "../../api";
import { Link } from "../../router";
import { Icon } from "../../ui/Icon";
import { Pending } from "../../ui/Pending";
import { Problem } from "../../ui/Problem";
import { useAction } from "../../ui/useAction";
import { useEvent } from "../../ui/useEvent";
import { useResource } from "../../ui/useResource";
import { visible } from "../Arguments";
import { CHATS_CHANGED, chatsChanged } from "../finding/lists";
import { MemoryVerdict } from "./MemoryVerdict";

const WORDS = { verified: "Remembered", rejected: "Rejected", superseded: "Since superseded" };

/** A memory that a run saved or proposed, as it stands now. */
export function Remembered({ id, runId }: { id: string; runId: string }) {
  const { data: memory, error, reload } = useResource(`/memories/${id}`);
  useEvent(CHATS_CHANGED, reload);
  const undo = useAction(() => remove(`/memories/${id}?undo=true`).finally(chatsChanged));
  if (error?.status === 404) {
    return (
      <p class="remembered">
        <Icon name="memory" />
        <span role="status">This memory has been forgotten.</span>
      </p>
    );
  }
  if (!memory) return <Pending error={error} />;
  if (memory.status === "proposed") {
    return (
      <section class="decision" aria-label="Proposed memory">
        <h2>Remember this?</h2>
        <p class="exact-text">{visible(memory.text)}</p>
        <MemoryVerdict memory={memory} />
      </section>
    );
  }
  // A fact that was known before is not this run's to undo.
  const known = memory.status === "verified" && memory.run_id !== runId;
  return (
    <>
      <p class="remembered">
        <Icon name="memory" />
        <span role="status">
          {known ? "Already remembered" : WORDS[memory.status]}:{" "}
          <Link to={`/memory/${id}`}>{memory.text}</Link>
        </span>
        {memory.status === "verified" && !known && (
          <button type="button" class="quiet" disabled={undo.busy} onClick={() => undo.run()}>
            Undo
          </button>
        )}
      </p>
      <Problem text={undo.error} />
    </>
  );
}
