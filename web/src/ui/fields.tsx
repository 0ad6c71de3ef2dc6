import type { ComponentChildren } from "preact";
import { useId, useState } from "preact/hooks";

/** The hint describes the control, and is no part of its name. */
export function Field(props: {
  label: string;
  hint?: string;
  children: (control: { id: string; "aria-describedby"?: string }) => ComponentChildren;
}) {
  const id = useId();
  const hint = props.hint && `${id}-hint`;
  return (
    <div class="field">
      <label for={id}>{props.label}</label>
      {hint && (
        <span id={hint} class="hint">
          {props.hint}
        </span>
      )}
      {props.children({ id, "aria-describedby": hint })}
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
    <Field label={label} hint={hint}>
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
    <Field label={props.label} hint={props.hint}>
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
    <Field label={props.label} hint={props.hint}>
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
    <Field label={props.label} hint={props.hint}>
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

export function Tick(props: Named & { value?: string; initial?: boolean }) {
  const id = useId();
  return (
    <div class="tick">
      <input
        id={id}
        type="checkbox"
        name={props.name}
        value={props.value ?? "on"}
        defaultChecked={props.initial}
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
  },
) {
  return (
    <fieldset>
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
        />
      ))}
    </fieldset>
  );
}
