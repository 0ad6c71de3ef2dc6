import { Link } from "../router";
import { useResource } from "../ui/useResource";
import { plural } from "./parts/format";
import { Loaded } from "./parts/Loaded";
import { Sheet } from "./parts/Sheet";
import { useList } from "./parts/useList";
import { Board, Closed } from "./tasks/Board";
import "./tasks/tasks.css";
import { usePoll } from "../ui/usePoll";

const OPEN = ["running", "blocked", "ready_for_review", "interrupted", "failed"]
  .map((state) => `state=${state}`)
  .join("&");

export default function TasksPage() {
  const open = useList(`/tasks?${OPEN}`, { all: true });
  const { data: options, reload } = useResource("/tasks/options");
  usePoll(open.reload);
  usePoll(reload);
  return (
    <Sheet
      title="Tasks"
      hint={
        options &&
        `${options.running} of ${plural(options.slots, "slot")} in use, over all accounts.`
      }
      actions={
        <Link to="/tasks/new" class="button primary">
          New task
        </Link>
      }
    >
      <Loaded from={open}>
        {(tasks) => (tasks.length ? <Board tasks={tasks} /> : <NoTasks />)}
      </Loaded>
      <Closed />
    </Sheet>
  );
}

function NoTasks() {
  return (
    <div class="sheet-empty task-empty">
      <h2>No open tasks</h2>
      <p>
        A task is work that you hand to the agent and leave. It comes back here with a question, or
        with a result and the evidence for it.
      </p>
      <p>
        A coding agent can submit tasks too: give it <Link to="/account">a key</Link> with the scope{" "}
        <code>tasks</code>, and <code>{location.origin}/mcp</code> as an MCP server.
      </p>
    </div>
  );
}
