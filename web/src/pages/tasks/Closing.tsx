import { post } from "../../api";
import { chatsChanged } from "../../chat/finding/lists";
import { DialogButton } from "../../ui/DialogButton";
import { Form } from "../../ui/Form";
import type { Task } from "./types";

/** The two ways to close a task. Neither can be undone. */
export function Closing({ task }: { task: Task }) {
  const act = (verb: string, close: () => void) => () =>
    post(`/tasks/${task.id}/${verb}`).then(close).finally(chatsChanged);
  return (
    <>
      {task.state === "ready_for_review" && (
        <DialogButton label="Accept" title="Accept this work?" class="primary">
          {(close) => (
            <Form action="Accept" cancel="Not yet" onSubmit={act("accept", close)} onCancel={close}>
              <p>
                This only closes the task. Nothing is pushed, merged or deployed: to use the work,{" "}
                {task.assignment?.branch
                  ? "download the diff or the bundle"
                  : "take it from the workspace"}
                , now or later.
              </p>
            </Form>
          )}
        </DialogButton>
      )}
      <DialogButton label="Cancel task" title="Cancel this task?" class="button">
        {(close) => (
          <Form
            action="Cancel task"
            cancel="Keep it"
            danger
            onSubmit={act("cancel", close)}
            onCancel={close}
          >
            <p>It stops at once, and cannot be started again. Its chat and its files are kept.</p>
          </Form>
        )}
      </DialogButton>
    </>
  );
}
