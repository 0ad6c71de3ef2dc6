import { useEffect } from "preact/hooks";
import { Link, navigate } from "../../router";
import { Pending } from "../../ui/Pending";
import { useResource } from "../../ui/useResource";
import { useTitle } from "../../ui/useTitle";
import { useLists } from "../finding/lists";
import { DecisionCard } from "./DecisionCard";

export default function DecisionsPage({ id }: { id?: string }) {
  return id ? <RedirectToChat key={id} id={id} /> : <PendingDecisions />;
}

function PendingDecisions() {
  const { decisions, proposedSkills, proposedMemories } = useLists();
  const { data, error, reload } = decisions;
  const skills = proposedSkills.data?.items ?? [];
  const memories = proposedMemories.data?.items ?? [];
  useEffect(() => void reload(), [reload]);
  useTitle("Decisions");
  return (
    <div class="column listing">
      <h1>Decisions</h1>
      <p class="hint">Everything that waits for you, oldest first.</p>
      {!data && <Pending error={error} />}
      {data?.items.length === 0 && !skills.length && !memories.length && (
        <p class="nothing">Nothing waits for you.</p>
      )}
      {data?.items.map((decision) => (
        <div key={decision.id} class="reply">
          {decision.chat_id && (
            <p class="hint clipped">
              In <Link to={`/chats/${decision.chat_id}`}>{decision.chat_title || "Untitled"}</Link>
            </p>
          )}
          <DecisionCard decision={decision} />
        </div>
      ))}
      {skills.map(({ id, name }) => (
        <p key={id}>
          <Link to={`/chats/${id}`}>Review the proposed skill {name}</Link>
        </p>
      ))}
      {memories.length > 0 && (
        <p>
          <Link to="/memory?view=proposed">Review the proposed memories</Link>
        </p>
      )}
    </div>
  );
}

/** A link to a decision leads to its chat, where it can be judged in context. */
function RedirectToChat({ id }: { id: string }) {
  const { data, error } = useResource(`/decisions/${id}`);
  useEffect(() => {
    if (data) navigate(data.chat_id ? `/chats/${data.chat_id}` : "/decisions", { replace: true });
  }, [data]);
  return (
    <div class="column">
      <Pending error={error} />
    </div>
  );
}
