import { post } from "../../api";
import { chatsChanged } from "../../chat/finding/lists";
import { useDraft } from "../../chat/useDraft";
import type { Task } from "../../types";
import { Form } from "../../ui/Form";
import { Field } from "../../ui/fields";

const STEERING = {
  label: "Steer it",
  hint: "It reads this at its next step.",
  action: "Send",
  done: "Sent.",
};
const FEEDBACK = {
  label: "Feedback",
  hint: "It carries on in the same chat and workspace, and reports again.",
  action: "Send it back",
  done: "Sent.",
};

export function Steer({ task }: { task: Task }) {
  const [draft, change] = useDraft(`task:${task.id}`);
  const { label, hint, ...form } = ["running", "blocked"].includes(task.state)
    ? STEERING
    : FEEDBACK;
  const send = async () => {
    if (!draft.text.trim()) throw new Error("Write something first.");
    await post(`/tasks/${task.id}/steer`, { text: draft.text }, draft.key);
    change((now) => (now.key === draft.key ? { text: "" } : {}));
    chatsChanged();
  };
  return (
    <div class="task-steer">
      <Form {...form} onSubmit={send}>
        <Field label={label} hint={hint}>
          {(control) => (
            <textarea
              rows={2}
              value={draft.text}
              onInput={({ currentTarget: { value } }) => change(() => ({ text: value }))}
              {...control}
            />
          )}
        </Field>
      </Form>
    </div>
  );
}
