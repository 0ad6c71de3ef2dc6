import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { copy } from "../../ui/clipboard";
import { Field } from "../../ui/fields";

/** A key or a link that is shown once. */
export function ShownOnce(props: {
  label: string;
  value: string;
  onDone: () => void;
  children: ComponentChildren;
}) {
  const field = useRef<HTMLInputElement>(null);
  const [note, setNote] = useState("");
  useLayoutEffect(() => field.current?.focus(), []);

  const copyIt = async () => {
    field.current?.select();
    setNote((await copy(props.value)) ? "Copied." : "It is selected. Copy it from there.");
  };
  return (
    <div class="form">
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
      <div class="actions">
        <button type="button" class="primary" onClick={copyIt}>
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
