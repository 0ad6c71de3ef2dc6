import { Deferred } from "../chat/Deferred";
import { DecisionCard } from "../chat/decisions/DecisionCard";
import { SubagentDecision } from "../chat/decisions/SubagentDecision";
import { Link } from "../router";
import type { Task } from "../types";
import { useGrant } from "../ui/account";
import { Problem } from "../ui/Problem";
import { Loaded } from "./parts/Loaded";
import { Sheet } from "./parts/Sheet";
import { Closing } from "./tasks/Closing";
import { Changes } from "./tasks/diff/Changes";
import { EvidenceSection } from "./tasks/EvidenceSection";
import { Checkpoints, Deliveries, Reviews } from "./tasks/History";
import { Report } from "./tasks/Report";
import { Steer } from "./tasks/Steer";
import { isClosed, StatusTag } from "./tasks/status";
import { Terms } from "./tasks/Terms";
import "./tasks/tasks.css";
import { isMissing, Missing } from "./parts/Missing";
import { useTask } from "./tasks/useTask";

export default function TaskPage({ id }: { id: string }) {
  const loaded = useTask(id);
  const task = loaded.data;
  if (isMissing(loaded.error)) {
    return (
      <Missing what="task">
        It may have been deleted with its chat. <Link to="/tasks">See all tasks</Link>
      </Missing>
    );
  }
  return (
    <Sheet
      title={task?.title || "Task"}
      actions={task && !isClosed(task) && <Closing task={task} />}
    >
      <Loaded from={loaded}>
        {(task) => (
          <>
            <Now task={task} />
            <Work task={task} />
          </>
        )}
      </Loaded>
    </Sheet>
  );
}

/** How it stands, and what it asks. */
function Now({ task }: { task: Task }) {
  return (
    <>
      <div class="sheet-line">
        <span role="status">
          <StatusTag task={task} />
        </span>
        <Link to={`/chats/${task.chat_id}`}>Full chat</Link>
        {useGrant("workspace") && <Link to={`/chats/${task.chat_id}/workspace`}>Workspace</Link>}
      </div>
      {task.deferred && <Deferred reason={task.deferred} />}
      {task.state === "running" && !task.deferred && (
        <p class="working">
          {task.checkpoints.at(-1)?.text ?? "At work. You can leave this page."}
        </p>
      )}
      {task.waiting_for_slot && (
        <p class="hint">It needs nothing from you, and goes on when a slot is free.</p>
      )}
      <Problem text={task.error} />
      {task.pending.map((decision) =>
        decision.run_id === task.run_id ? (
          <DecisionCard key={decision.id} decision={decision} />
        ) : (
          <SubagentDecision key={decision.id} decision={decision} />
        ),
      )}
    </>
  );
}

function Work({ task }: { task: Task }) {
  return (
    <>
      {task.result && <Report result={task.result} claims={task.claims} />}
      {task.evidence && <EvidenceSection evidence={task.evidence} />}
      {task.reviews.length > 0 && <Reviews reviews={task.reviews} />}
      {/* While a question is open, steering would be taken for its answer. */}
      {!isClosed(task) && !task.question && <Steer task={task} />}
      {task.assignment && <Terms assignment={task.assignment} />}
      {task.assignment?.branch && <Changes key={task.run_id} task={task} />}
      {task.checkpoints.length > 0 && <Checkpoints notes={task.checkpoints} />}
      {task.deliveries.length > 0 && <Deliveries deliveries={task.deliveries} />}
    </>
  );
}
