import { useState } from "preact/hooks";
import { post } from "../../api";
import { chatsChanged } from "../../chat/finding/lists";
import type { Task } from "../../types";
import { DialogButton } from "../../ui/DialogButton";
import { Form } from "../../ui/Form";

const act = (path: string, close: () => void) => () => post(path).then(close).finally(chatsChanged);

function Accept({ task, close }: { task: Task; close: () => void }) {
  // The task can run again behind this dialog, and that work has not been seen.
  const [seen] = useState(task.run_id);
  const accept = act(`/tasks/${task.id}/accept?run_id=${seen}`, close);
  return (
    <Form action="Accept" cancel="Not yet" onSubmit={accept} onCancel={close}>
      <p>
        This only closes the task. Nothing is pushed, merged or deployed: to use the work,{" "}
        {task.assignment?.branch ? "download the diff or the bundle" : "take it from the workspace"}
        , now or later.
      </p>
    </Form>
  );
}

/** The two ways to close a task. Neither can be undone. */
export function Closing({ task }: { task: Task }) {
  return (
    <>
      {task.state === "ready_for_review" && (
        <DialogButton label="Accept" title="Accept this work?" class="primary">
          {(close) => <Accept task={task} close={close} />}
        </DialogButton>
      )}
      <DialogButton label="Cancel task" title="Cancel this task?" class="button">
        {(close) => (
          <Form
            action="Cancel task"
            cancel="Keep it"
            danger
            onSubmit={act(`/tasks/${task.id}/cancel`, close)}
            onCancel={close}
          >
            <p>It stops at once, and cannot be started again. Its chat and its files are kept.</p>
          </Form>
        )}
      </DialogButton>
    </>
  );
}
