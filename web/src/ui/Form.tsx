import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { ApiError, type FieldProblems } from "../api";
import { ProblemsContext } from "./fields";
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

const NO_PROBLEMS: FieldProblems = {};

/** Go to the first field at fault. Return the paths whose messages are shown at their fields. */
function revealProblems(form: HTMLFormElement): string[] {
  const shown = [...form.querySelectorAll<HTMLElement>("[data-problem]")];
  for (const fold of form.querySelectorAll("details")) {
    if (shown.some((message) => fold.contains(message))) fold.open = true;
  }
  shown[0]?.parentElement?.querySelector<HTMLElement>("input, select, textarea, button")?.focus();
  return shown.map((message) => message.dataset.problem ?? "");
}

export function Form(props: {
  action: string;
  /** What to say once it has worked. */
  done?: string;
  /** What to say while it takes its time. */
  busy?: string;
  danger?: boolean;
  onSubmit: (values: Values, form: HTMLFormElement) => Promise<unknown>;
  /** The text of the other button. */
  cancel?: string;
  onCancel?: () => void;
  children: ComponentChildren;
}) {
  const [done, setDone] = useState(false);
  const { run, busy, error, failure } = useAction(async (form: HTMLFormElement) => {
    setDone(false);
    await props.onSubmit(valuesOf(form), form);
    setDone(true);
  });
  const element = useRef<HTMLFormElement>(null);
  const problems = failure instanceof ApiError ? failure.fields : NO_PROBLEMS;
  const paths = Object.keys(problems);
  const [placed, setPlaced] = useState({ problems, paths });
  useEffect(() => {
    if (!paths.length || !element.current) return;
    setPlaced({ problems, paths: revealProblems(element.current) });
  }, [problems]);
  // A marked field goes away if another choice in the form replaces it.
  const [isMarked, setMarked] = useState(false);
  useEffect(() => setMarked(!!element.current?.querySelector("[data-problem]")));
  // The fields show their messages first, and only then is it known whether any is left over.
  const summary = () => {
    if (!paths.length) return error;
    if (placed.problems !== problems) return "";
    if (paths.some((path) => !placed.paths.includes(path))) return error;
    return isMarked ? "Nothing was changed. Correct what is marked above." : "";
  };
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    // A dialog's form can lie inside another one.
    event.stopPropagation();
    if (!busy) run(event.target as HTMLFormElement);
  };
  return (
    <form ref={element} class="form" onSubmit={submit} onInput={() => setDone(false)}>
      <ProblemsContext.Provider value={problems}>{props.children}</ProblemsContext.Provider>
      <Problem text={summary()} />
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
          {busy ? props.busy : done && props.done}
        </span>
      </div>
    </form>
  );
}
