/** One field of a tool server's form. The schema is the server's, so any part may be malformed. */

import type { Values } from "../../ui/Form";
import { Choice, Field, Tick, Ticks } from "../../ui/fields";
import { visible } from "../Arguments";

export type FieldSchema = Record<string, unknown>;

const INPUTS = new Map<unknown, string>([
  ["email", "email"],
  ["uri", "url"],
  ["date", "date"],
]);

const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
const textOf = (value: unknown) =>
  visible(typeof value === "object" ? JSON.stringify(value) : String(value));
const isNumeric = (field: FieldSchema) => field.type === "number" || field.type === "integer";

function choicesOf(field: FieldSchema) {
  const source = ((field.type === "array" ? field.items : field) ?? {}) as FieldSchema;
  const titled = listOf(source.oneOf ?? source.anyOf) as (FieldSchema | null)[];
  const plain = listOf(source.enum).map((value, at) => ({
    const: value,
    title: listOf(source.enumNames)[at],
  }));
  return [...plain, ...titled].flatMap((choice) =>
    choice?.const === undefined
      ? []
      : [{ value: choice.const, label: textOf(choice.title ?? choice.const) }],
  );
}

/** Undefined where the person left it empty. A choice's control holds its place in the list. */
export function answerTo(field: FieldSchema, name: string, values: Values): unknown {
  if (field.type === "boolean") return values.has(name);
  const choices = choicesOf(field);
  const text = values.text(name);
  if (field.type === "array") {
    const list = choices.length
      ? values.all(name).map((at) => choices[Number(at)]?.value)
      : text.split(",").flatMap((part) => part.trim() || []);
    // Left out, it would get the default that the person has just cleared.
    return list.length || field.default ? list : undefined;
  }
  if (choices.length) return text ? choices[Number(text)]?.value : undefined;
  if (isNumeric(field)) return values.number(name) ?? undefined;
  return text || (field.default ? "" : undefined);
}

export function SchemaField(props: {
  name: string;
  title: string;
  field: FieldSchema;
  required: boolean;
}) {
  const { name, field, required } = props;
  const title = textOf(field.title || props.title);
  const hint = field.description ? textOf(field.description) : undefined;
  if (field.type === "boolean")
    return <Tick name={name} label={title} hint={hint} initial={field.default === true} />;

  const named = { name, hint, label: required ? `${title} (required)` : title };
  const choices = choicesOf(field);
  const defaults: unknown[] = [field.default ?? []].flat();
  const chosen = choices.flatMap(({ value }, at) => (defaults.includes(value) ? `${at}` : []));
  const options = choices.map(({ label }, at): [string, string] => [`${at}`, label]);
  if (choices.length && field.type === "array") {
    const ticks = options.map(([name, label]) => ({ name, label }));
    return <Ticks {...named} options={ticks} initial={chosen} />;
  }
  if (choices.length) {
    if (!chosen.length) options.unshift(["", "Choose…"]);
    return <Choice {...named} options={options} initial={chosen[0]} required={required} />;
  }
  const commas = field.type === "array" ? "Separate them with commas." : undefined;
  return (
    <Field label={named.label} hint={[hint, commas].join(" ").trim() || undefined}>
      {(control) => (
        <input
          type={(isNumeric(field) ? "number" : (INPUTS.get(field.format) ?? "text")) as "text"}
          step={field.type === "number" ? "any" : undefined}
          name={name}
          autocomplete="off"
          required={required}
          defaultValue={defaults.map(textOf).join(", ")}
          {...control}
        />
      )}
    </Field>
  );
}
