import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { Problem } from "./Problem";
import { useAction } from "./useAction";

export interface Values {
  text(name: string): string;
  number(name: string): number | null;
  all(name: string): string[];
  has(name: string): boolean;
}

function valuesOf(form: HTMLFormElement): Values {
  const data = new FormData(form);
  const text = (name: string) => String(data.get(name) ?? "");
  return {
    text,
    number: (name) => (text(name) ? Number(text(name)) : null),
    all: (name) => data.getAll(name).map(String),
    has: (name) => data.has(name),
  };
}

export function Form(props: {
  action: string;
  /** What to say once it has worked. */
  done?: string;
  danger?: boolean;
  onSubmit: (values: Values, form: HTMLFormElement) => Promise<unknown>;
  /** The text of the other button. */
  cancel?: string;
  onCancel?: () => void;
  children: ComponentChildren;
}) {
  const [done, setDone] = useState(false);
  const { run, busy, error } = useAction(async (form: HTMLFormElement) => {
    setDone(false);
    await props.onSubmit(valuesOf(form), form);
    setDone(true);
  });
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    // A dialog's form can lie inside another one.
    event.stopPropagation();
    if (!busy) run(event.target as HTMLFormElement);
  };
  return (
    <form class="form" onSubmit={submit} onInput={() => setDone(false)}>
      {props.children}
      <Problem text={error} />
      <div class="actions">
        {/* First, so that a dialog with no fields does not start on what cannot be undone. */}
        {props.onCancel && (
          <button type="button" onClick={props.onCancel}>
            {props.cancel ?? "Cancel"}
          </button>
        )}
        {/* A disabled button would lose the keyboard's focus. */}
        <button type="submit" class={props.danger ? "destructive" : "primary"} aria-disabled={busy}>
          {props.action}
        </button>
        <span role="status" class="hint">
          {done && props.done}
        </span>
      </div>
    </form>
  );
}
