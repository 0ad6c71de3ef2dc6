import { useEffect, useRef, useState } from "preact/hooks";
import { newKey } from "../api";
import { Problem } from "../ui/Problem";
import { useAction } from "../ui/useAction";

interface Props {
  /** `key` stays the same until the text changes, so that sending again cannot send twice. */
  onSend: (text: string, key: string) => Promise<void>;
  onStop?: () => void;
}

export function Composer({ onSend, onStop }: Props) {
  const [draft, setDraft] = useState({ text: "", key: "" });
  const box = useRef<HTMLTextAreaElement>(null);
  const hasKeyboard = matchMedia("(pointer: fine)").matches;
  const send = useAction(async () => {
    await onSend(draft.text, draft.key);
    setDraft((now) => (now.key === draft.key ? { text: "", key: "" } : now));
  });
  useEffect(() => {
    if (hasKeyboard) box.current?.focus();
  }, [hasKeyboard]);

  const submit = (event: Event) => {
    event.preventDefault();
    if (draft.text.trim() && !send.busy) send.run();
  };
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key === "Enter" && hasKeyboard && !event.shiftKey && !event.isComposing)
      submit(event);
  };

  return (
    <form class="column composer" onSubmit={submit}>
      <Problem text={send.error} />
      <div class="composer-box">
        <textarea
          ref={box}
          rows={1}
          aria-label="Message"
          placeholder={onStop ? "Add to the run in progress" : "Message Freehold"}
          value={draft.text}
          onInput={(event) => setDraft({ text: event.currentTarget.value, key: newKey() })}
          onKeyDown={onKeyDown}
        />
        {onStop && (
          <button type="button" onClick={onStop}>
            Stop
          </button>
        )}
        <button type="submit" class="primary" disabled={send.busy || !draft.text.trim()}>
          Send
        </button>
      </div>
    </form>
  );
}
