import { useState } from "preact/hooks";
import { Link } from "../../router";
import type { TaskSummary } from "../../types";
import { usePoll } from "../../ui/usePoll";
import { moment } from "../parts/format";
import { Row, Rows } from "../parts/Rows";
import { useList } from "../parts/useList";
import { StatusTag, statusOf, type TaskStatus } from "./status";

/** What needs a person comes first. */
const COLUMNS: [title: string, statuses: TaskStatus[]][] = [
  ["Needs you", ["blocked"]],
  ["Ready for review", ["ready_for_review"]],
  ["Interrupted or failed", ["interrupted", "failed"]],
  ["Running", ["running"]],
  ["Will go on by itself", ["deferred"]],
  ["Waiting for a slot", ["waiting_for_slot"]],
];

function TaskRow({ task, tagged }: { task: TaskSummary; tagged: boolean }) {
  return (
    <Row
      title={<Link to={`/tasks/${task.id}`}>{task.title || "Untitled"}</Link>}
      tags={tagged && <StatusTag task={task} />}
      facts={[
        task.repository,
        task.data_class === "local-only" && "local-only",
        moment(task.created_at),
        task.deferred,
      ]}
    />
  );
}

export function Board({ tasks }: { tasks: TaskSummary[] }) {
  return (
    <>
      {COLUMNS.map(([title, statuses]) => {
        const here = tasks.filter((task) => statuses.includes(statusOf(task)));
        if (!here.length) return null;
        return (
          <section key={title} class="task-lane" data-standing={statuses[0]} aria-label={title}>
            <h2>
              {title} <span class="hint">{here.length}</span>
            </h2>
            <ul class="sheet-rows">
              {here.map((task) => (
                <TaskRow key={task.id} task={task} tagged={statuses.length > 1} />
              ))}
            </ul>
          </section>
        );
      })}
    </>
  );
}

function ClosedRows() {
  const closed = useList("/tasks?state=accepted&state=cancelled&limit=20");
  usePoll(closed.reload);
  return (
    <Rows list={closed} empty="No task has been accepted or cancelled.">
      {(task) => <TaskRow key={task.id} task={task} tagged />}
    </Rows>
  );
}

export function Closed() {
  const [open, setOpen] = useState(false);
  return (
    <details class="task-closed" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>Closed</summary>
      <div class="task-lane">{open && <ClosedRows />}</div>
    </details>
  );
}
