/** The fields for one text, number or choice. An empty one is left out, and so has its default. */

import { createContext } from "preact";
import { useContext, useState } from "preact/hooks";
import type { SettingChoices } from "../../types";
import { Choice, Field, Tick, Ticks, useProblem } from "../../ui/fields";
import { isTable, labelOf, listOf, type Schema } from "./schema";

export interface FieldProps {
  schema: Schema;
  /** The dotted path, by which the server names the field in an error. */
  name: string;
  label: string;
  hint?: string;
  required?: boolean;
  value: unknown;
  onChange: (value: unknown) => void;
}

export const ChoicesContext = createContext<SettingChoices | undefined>(undefined);

/** What the field can be set to, if it is one of a few things. It includes what it is set to. */
export function useOptions(schema: Schema | undefined, chosen: unknown[]): unknown[] | undefined {
  const known = useContext(ChoicesContext);
  const [first] = useState(chosen);
  const options = schema?.enum ?? (schema?.choices && known?.[schema.choices]);
  return options && [...new Set([...options, ...first, ...chosen].filter((one) => one != null))];
}

function jsonType(value: unknown): string {
  if (Array.isArray(value)) return "array";
  return value === null ? "null" : typeof value;
}

/** Read text as the number, switch or table that the schema allows. The server judges the rest. */
function parse(schema: Schema, text: string): unknown {
  const types = (schema.anyOf ?? [schema]).map(({ type }) => type?.replace("integer", "number"));
  if (types.every((type) => type === "string")) return text;
  if (types.every((type) => type === "number")) {
    return text.trim() && Number.isFinite(Number(text)) ? Number(text) : text;
  }
  try {
    const value = JSON.parse(text);
    return types.some((type) => !type || type === jsonType(value)) ? value : text;
  } catch {
    return text;
  }
}

function textOf(schema: Schema, value: unknown): string {
  if (value == null) return "";
  const isPlain = typeof value === "string" && parse(schema, value) === value;
  return isPlain ? value : JSON.stringify(value, null, 2);
}

function rootsHint(roots: string[]): string {
  return roots.length
    ? `It must lie in ${roots.join(" or ")}.`
    : "No folder may be used yet. To allow one, run this on Freehold's machine: freehold roots add FOLDER";
}

export function TextField({ schema, value, onChange, required, ...named }: FieldProps) {
  const [text, setText] = useState(textOf(schema, value));
  const [isLong] = useState(schema.format === "multiline" || isTable(value) || /\n/.test(text));
  const roots = useContext(ChoicesContext)?.roots;
  const hint = [named.hint, schema.format === "path" && roots && rootsHint(roots)];
  const type = (typed: string) => {
    setText(typed);
    onChange(typed ? parse(schema, typed) : undefined);
  };
  const usual = textOf(schema, schema.default);
  const shared = { value: text, placeholder: usual && `Default: ${usual}` };
  return (
    <Field {...named} hint={hint.filter(Boolean).join(" ")}>
      {(control) =>
        isLong ? (
          <textarea
            rows={4}
            aria-required={required}
            onInput={(event) => type(event.currentTarget.value)}
            {...shared}
            {...control}
          />
        ) : (
          <input
            type="text"
            class={/^(integer|number)$/.test(schema.type ?? "") ? "setting-number" : undefined}
            inputMode={schema.type === "integer" ? "numeric" : undefined}
            autocomplete="off"
            autocapitalize="none"
            spellcheck={false}
            aria-required={required}
            onInput={(event) => type(event.currentTarget.value)}
            {...shared}
            {...control}
          />
        )
      }
    </Field>
  );
}

export function ChoiceField(props: FieldProps & { options: unknown[] }) {
  const { schema, options, value, onChange, required, ...named } = props;
  const keyOf = (option: unknown) => (typeof option === "string" ? option : JSON.stringify(option));
  const unset = required ? "Choose…" : "Not set";
  const usual = schema.default ? `Default (${labelOf(schema, schema.default)})` : unset;
  return (
    <Choice
      {...named}
      options={[
        ["", usual],
        ...options.map((one): [string, string] => [keyOf(one), labelOf(schema, one)]),
      ]}
      initial={value == null ? "" : keyOf(value)}
      onChange={(key) => onChange(options.find((one) => keyOf(one) === key))}
    />
  );
}

export function SwitchField({ schema, value, onChange, required, ...named }: FieldProps) {
  const problem = useProblem(named.name);
  return (
    <div>
      <Tick
        {...named}
        initial={Boolean(value ?? schema.default)}
        onChange={(ticked) => onChange(ticked === schema.default ? undefined : ticked)}
      />
      {problem?.message}
    </div>
  );
}

/** An empty list or dictionary is sent only where leaving it out would mean something else. */
export const needsEmpty = (schema: Schema) =>
  schema.default === undefined || Object.keys(schema.default ?? {}).length > 0;

export function TicksField(props: FieldProps & { options: unknown[] }) {
  const { schema, options, value, onChange, required, ...named } = props;
  const chosen = listOf(value ?? schema.default);
  const tick = (name: string, ticked: boolean) => {
    const others = chosen.filter((one) => String(one) !== name);
    const list = ticked ? [...others, options.find((one) => String(one) === name)] : others;
    onChange(list.length || needsEmpty(schema) ? list : undefined);
  };
  const none = !options.length && `There are no ${schema.items?.choices} yet.`;
  // The server works such a default out from the other fields, so the ticks cannot show it.
  const isOpen = value === undefined && schema.default === undefined && !required;
  const open = isOpen && "Until you choose here, it has a default that fits the other fields.";
  return (
    <Ticks
      {...named}
      hint={[named.hint, none || open].filter(Boolean).join(" ")}
      options={options.map((one) => ({ name: String(one), label: labelOf(schema, one) }))}
      initial={chosen.map(String)}
      onChange={tick}
    />
  );
}
