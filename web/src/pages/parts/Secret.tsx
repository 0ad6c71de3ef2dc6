import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Field } from "./Form";

/** A key or a link that is shown once. */
export function Secret(props: {
  label: string;
  value: string;
  onDone: () => void;
  children: ComponentChildren;
}) {
  const field = useRef<HTMLInputElement>(null);
  const [note, setNote] = useState("");
  useLayoutEffect(() => field.current?.focus(), []);

  const copy = async () => {
    field.current?.select();
    try {
      await navigator.clipboard.writeText(props.value);
      setNote("Copied.");
    } catch {
      // There is no clipboard API on plain HTTP, which home networks use.
      setNote(document.execCommand("copy") ? "Copied." : "It is selected. Copy it from there.");
    }
  };
  return (
    <div class="sheet-form">
      <p>{props.children}</p>
      <Field label={props.label}>
        {(control) => (
          <input
            ref={field}
            class="sheet-secret"
            readOnly
            value={props.value}
            onFocus={(event) => event.currentTarget.select()}
            {...control}
          />
        )}
      </Field>
      <div class="sheet-buttons">
        <button type="button" class="primary" onClick={copy}>
          Copy
        </button>
        <button type="button" onClick={props.onDone}>
          Done
        </button>
        <span role="status" class="hint">
          {note}
        </span>
      </div>
    </div>
  );
}
