import { useState } from "preact/hooks";
import { post } from "../../api";
import type { Memory } from "../../types";
import { TitledDialog } from "../../ui/Dialog";
import { Form, type Values } from "../../ui/Form";
import { IconButton } from "../../ui/Icon";
import { chatsChanged } from "../finding/lists";
import { Remembered } from "./Remembered";

interface Props {
  runId: string;
  answer: string;
}

const takeFocus = (button: HTMLButtonElement | null) => button?.focus();

function RememberDialog({ runId, answer, onClose }: Props & { onClose: () => void }) {
  const [saved, setSaved] = useState<Memory>();
  const save = async (values: Values) => {
    setSaved(await post(`/runs/${runId}/remember`, { text: values.text("text") }));
    chatsChanged();
  };
  return (
    <TitledDialog title="Remember this" class="roomy" onClose={onClose}>
      {saved ? (
        <>
          <Remembered id={saved.id} runId={runId} />
          <div class="actions">
            <button type="button" ref={takeFocus} onClick={onClose}>
              Done
            </button>
          </div>
        </>
      ) : (
        <Form action="Remember" onSubmit={save} onCancel={onClose}>
          <label>
            What to remember
            <textarea name="text" rows={6} defaultValue={answer} required />
          </label>
          <p class="hint">One short fact that makes sense without this chat works best.</p>
        </Form>
      )}
    </TitledDialog>
  );
}

export function RememberButton(props: Props) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <IconButton icon="memory" label="Remember this" onClick={() => setOpen(true)} />
      {open && <RememberDialog {...props} onClose={() => setOpen(false)} />}
    </>
  );
}
