import { type ComponentChildren, createContext } from "preact";
import { useContext, useId, useState } from "preact/hooks";
import type { FieldProblems } from "../api";

/** What the server found wrong with the form that a field lies in. */
export const ProblemsContext = createContext<FieldProblems>({});

/**
 * The server's message about the field of this name, ready to show, or undefined. It includes a
 * message about a part of the field, unless the parts show their own.
 */
export function useProblem(name: string | undefined, { hasParts = false } = {}) {
  const id = useId();
  const found = Object.entries(useContext(ProblemsContext)).find(
    ([path]) => name && (path === name || (!hasParts && path.startsWith(`${name}.`))),
  );
  if (!found) return undefined;
  const message = (
    <span id={id} class="field-problem" data-problem={found[0]}>
      {found[1]}
    </span>
  );
  return { id, message };
}

export interface Control {
  id: string;
  "aria-describedby"?: string;
  "aria-invalid"?: boolean;
}

/** The hint describes the control, and is no part of its name. */
export function Field(props: {
  label: string;
  /** With a name, it shows what the server finds wrong with the field of that name. */
  name?: string;
  hint?: string;
  children: (control: Control) => ComponentChildren;
}) {
  const id = useId();
  const hint = props.hint && `${id}-hint`;
  const problem = useProblem(props.name);
  const described = [problem?.id, hint].filter(Boolean).join(" ") || undefined;
  return (
    <div class="field">
      <label for={id}>{props.label}</label>
      {hint && (
        <span id={hint} class="hint">
          {props.hint}
        </span>
      )}
      {props.children({ id, "aria-describedby": described, "aria-invalid": problem && true })}
      {problem?.message}
    </div>
  );
}

interface Named {
  label: string;
  name: string;
  hint?: string;
}

export function Text({
  label,
  hint,
  initial,
  kind,
  ...rest
}: Named & {
  initial?: string;
  kind?: "password" | "url";
  required?: boolean;
  autocomplete?: string;
  placeholder?: string;
  minLength?: number;
  pattern?: string;
}) {
  const type = (kind ?? "text") as "text";
  return (
    <Field label={label} name={rest.name} hint={hint}>
      {(control) => (
        <input
          type={type}
          autocomplete="off"
          autocapitalize="none"
          defaultValue={initial}
          {...control}
          {...rest}
        />
      )}
    </Field>
  );
}

export function Amount(
  props: Named & { initial?: number | null; min?: number; fractions?: boolean; required?: boolean },
) {
  return (
    <Field label={props.label} name={props.name} hint={props.hint}>
      {(control) => (
        <input
          type="number"
          required={props.required}
          name={props.name}
          min={props.min ?? (props.fractions ? 0 : 1)}
          step={props.fractions ? "any" : 1}
          defaultValue={props.initial?.toString()}
          {...control}
        />
      )}
    </Field>
  );
}

export function Prose(props: Named & { initial: string; rows?: number; required?: boolean }) {
  return (
    <Field label={props.label} name={props.name} hint={props.hint}>
      {(control) => (
        <textarea
          name={props.name}
          rows={props.rows ?? 5}
          required={props.required}
          defaultValue={props.initial}
          {...control}
        />
      )}
    </Field>
  );
}

export function Choice(
  props: Named & {
    options: [value: string, label: string][];
    initial?: string;
    required?: boolean;
    onChange?: (value: string) => void;
  },
) {
  const [value, setValue] = useState(props.initial ?? props.options[0]?.[0]);
  const choose = (chosen: string) => {
    setValue(chosen);
    props.onChange?.(chosen);
  };
  return (
    <Field label={props.label} name={props.name} hint={props.hint}>
      {(control) => (
        <select
          name={props.name}
          value={value}
          required={props.required}
          onChange={(event) => choose(event.currentTarget.value)}
          {...control}
        >
          {props.options.map(([option, label]) => (
            <option key={option} value={option}>
              {label}
            </option>
          ))}
        </select>
      )}
    </Field>
  );
}

export function Tick(
  props: Named & { value?: string; initial?: boolean; onChange?: (ticked: boolean) => void },
) {
  const id = useId();
  return (
    <div class="tick">
      <input
        id={id}
        type="checkbox"
        name={props.name}
        value={props.value ?? "on"}
        defaultChecked={props.initial}
        onChange={(event) => props.onChange?.(event.currentTarget.checked)}
        aria-describedby={props.hint && `${id}-hint`}
      />
      <label for={id}>{props.label}</label>
      {props.hint && (
        <span id={`${id}-hint`} class="hint">
          {props.hint}
        </span>
      )}
    </div>
  );
}

export function Ticks(
  props: Named & {
    options: { name: string; label?: string; description?: string }[];
    initial?: string[];
    onChange?: (name: string, ticked: boolean) => void;
  },
) {
  const problem = useProblem(props.name);
  return (
    <fieldset aria-describedby={problem?.id}>
      <legend>{props.label}</legend>
      {props.hint && <p class="hint">{props.hint}</p>}
      {props.options.map(({ name, label, description }) => (
        <Tick
          key={name}
          name={props.name}
          value={name}
          label={label ?? name}
          hint={description}
          initial={props.initial?.includes(name)}
          onChange={(ticked) => props.onChange?.(name, ticked)}
        />
      ))}
      {problem?.message}
    </fieldset>
  );
}
