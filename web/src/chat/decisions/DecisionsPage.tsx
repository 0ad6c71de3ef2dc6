import { useEffect } from "preact/hooks";
import { Link, navigate } from "../../router";
import type { Decision } from "../../types";
import { Pending } from "../../ui/Pending";
import { useResource } from "../../ui/useResource";
import { useTitle } from "../../ui/useTitle";
import { useLists } from "../finding/lists";
import { DecisionCard } from "./DecisionCard";

export function DecisionsPage() {
  const { data, error, reload } = useLists().decisions;
  useEffect(() => void reload(), [reload]);
  useTitle("Decisions");
  return (
    <div class="column listing">
      <h1>Decisions</h1>
      <p class="hint">Everything that waits for you, oldest first.</p>
      {!data && <Pending error={error} />}
      {data?.items.length === 0 && <p class="nothing">Nothing waits for you.</p>}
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
    </div>
  );
}

/** A link to a decision leads to its chat, where it can be judged in context. */
export function DecisionPage({ id }: { id: string }) {
  const { data, error } = useResource<Decision>(`/decisions/${id}`);
  useEffect(() => {
    if (data) navigate(data.chat_id ? `/chats/${data.chat_id}` : "/decisions", { replace: true });
  }, [data]);
  return (
    <div class="column">
      <Pending error={error} />
    </div>
  );
}
