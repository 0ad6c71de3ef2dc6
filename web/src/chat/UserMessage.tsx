import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Message } from "../types";
import { CopyButton } from "../ui/CopyButton";
import { IconButton } from "../ui/Icon";
import { Problem } from "../ui/Problem";
import { useAction } from "../ui/useAction";
import { AttachedImages } from "./AttachedImages";
import { FileChip } from "./FileChip";
import { Briefing } from "./learning/Briefing";
import { useSendKey } from "./useSendKey";

type Edit = (text: string) => Promise<void>;

function Editor(props: { text: string; onEdit: Edit; onClose: () => void }) {
  const [text, setText] = useState(props.text);
  const box = useRef<HTMLTextAreaElement>(null);
  const sendKey = useSendKey();
  const save = useAction(() => props.onEdit(text).then(props.onClose));
  useLayoutEffect(() => box.current?.focus(), []);
  const ready = Boolean(text.trim()) && !save.busy;
  const submit = (event: Event) => {
    event.preventDefault();
    if (ready) save.run();
  };
  return (
    <form class="editor" onSubmit={submit}>
      <textarea
        ref={box}
        aria-label="Edited text"
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
        onKeyDown={(event) => (event.key === "Escape" ? props.onClose() : sendKey(event))}
      />
      <Problem text={save.error} />
      <div class="actions">
        <span class="hint">The earlier version is kept.</span>
        <button type="button" onClick={props.onClose}>
          Cancel
        </button>
        <button type="submit" class="primary" disabled={!ready}>
          Send again
        </button>
      </div>
    </form>
  );
}

/** A person's message. */
export function UserMessage({ message, onEdit }: { message: Message; onEdit?: Edit }) {
  const [editing, setEditing] = useState(false);
  const { text, files = [] } = message;
  if (editing && onEdit)
    return <Editor text={text} onEdit={onEdit} onClose={() => setEditing(false)} />;
  return (
    <div class="turn">
      <AttachedImages files={files} />
      {files.length > 0 && (
        <ul class="file-chips">
          {files.map((file) => (
            <FileChip key={file.id} file={file} />
          ))}
        </ul>
      )}
      <div class="said-row">
        <div class="run-tools">
          {text && <CopyButton text={text} label="Copy" />}
          {onEdit && <IconButton icon="edit" label="Edit" onClick={() => setEditing(true)} />}
        </div>
        {text && <p class="said">{text}</p>}
      </div>
      <Briefing message={message} />
    </div>
  );
}
