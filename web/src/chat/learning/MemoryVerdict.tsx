import { patch } from "../../api";
import { Link } from "../../router";
import type { Memory } from "../../types";
import { Problem } from "../../ui/Problem";
import { useAction } from "../../ui/useAction";
import { useResource } from "../../ui/useResource";
import { visible } from "../Arguments";
import { chatsChanged } from "../finding/lists";

/** Another memory, by its text. */
export function MemoryLink({ id }: { id: string }) {
  const { data, error } = useResource(`/memories/${id}`);
  if (error?.status === 404) return <>a memory that has been forgotten</>;
  return <Link to={`/memory/${id}`}>{data?.text ?? "another memory"}</Link>;
}

/** All that approving a proposed memory would do besides keeping its text, and the buttons. */
export function MemoryVerdict({ memory }: { memory: Memory }) {
  const { run, busy, error } = useAction((status: Memory["status"]) =>
    patch(`/memories/${memory.id}`, { status }).finally(chatsChanged),
  );
  return (
    <>
      {memory.relations.map(({ subject, predicate, object }, at) => (
        <p key={at} class="hint">
          Relation: {visible(`${subject} · ${predicate} · ${object}`)}
        </p>
      ))}
      {memory.replaces && (
        <p class="hint">
          It would supersede: <MemoryLink id={memory.replaces} />
        </p>
      )}
      {memory.scope === "shared" && <p class="hint">Everyone here could recall it.</p>}
      {memory.untrusted && (
        <p class="hint">It was drawn from untrusted content, so check that it is true.</p>
      )}
      <Problem text={error} />
      <div class="actions">
        <button type="button" class="primary" disabled={busy} onClick={() => run("verified")}>
          Approve
        </button>
        <button type="button" disabled={busy} onClick={() => run("rejected")}>
          Reject
        </button>
      </div>
    </>
  );
}
