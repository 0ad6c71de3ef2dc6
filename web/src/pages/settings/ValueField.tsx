/** Chooses the field for a schema. Tables, lists and dictionaries hold further fields. */

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Field, Tick, useProblem } from "../../ui/fields";
import { Icon, IconButton } from "../../ui/Icon";
import {
  ChoiceField,
  type FieldProps,
  needsEmpty,
  SwitchField,
  TextField,
  TicksField,
  useOptions,
} from "./plainFields";
import { SecretField } from "./SecretField";
import { hasFields, listOf, type Schema, secretIn, shownFields, tableOf, titleOf } from "./schema";

const under = (name: string, part: string | number) => (name ? `${name}.${part}` : `${part}`);

export function ValueField(props: FieldProps) {
  const { schema, value } = props;
  const isList = schema.type === "array";
  const chosen = [value ?? (isList ? schema.default : [])].flat();
  const options = useOptions(isList ? schema.items : schema.items ? undefined : schema, chosen);
  if (secretIn(schema)) return <SecretField {...props} />;
  if (schema.properties) return <NestedTable {...props} />;
  // Models are tried in the order of their list, which ticks could not show.
  if (isList && options && schema.items?.choices !== "models") {
    return <TicksField {...props} options={options} />;
  }
  if (schema.items) return <ItemsField {...props} item={schema.items} />;
  if (options) return <ChoiceField {...props} options={options} />;
  if (schema.type !== "boolean") return <TextField {...props} />;
  if (schema.default == null) return <ChoiceField {...props} options={[true, false]} />;
  return <SwitchField {...props} />;
}

/** The fields of a table, with those that are rarely needed folded away. */
export function TableFields({ schema, name, value, onChange }: Omit<FieldProps, "label">) {
  const table = tableOf(value);
  const field = ([key, one]: [string, Schema]) => {
    const required = schema.required?.includes(key);
    return (
      <ValueField
        key={key}
        schema={one}
        name={under(name, key)}
        label={titleOf(one, key)}
        hint={[one.description, required && "Required."].filter(Boolean).join(" ")}
        required={required}
        value={table[key]}
        onChange={(changed) => onChange({ ...table, [key]: changed })}
      />
    );
  };
  const fields = shownFields(schema, table);
  const advanced = fields.filter(([key, one]) => one.advanced && !schema.required?.includes(key));
  const usual = fields.filter((one) => !advanced.includes(one));
  if (!usual.length) return <>{advanced.map(field)}</>;
  const set = advanced.filter(([key]) => table[key] != null).length;
  return (
    <>
      {usual.map(field)}
      {advanced.length > 0 && (
        <details class="setting-advanced">
          <summary>Advanced{set > 0 && ` (${set} set)`}</summary>
          <div class="form">{advanced.map(field)}</div>
        </details>
      )}
    </>
  );
}

function Group(props: { name: string; label: string; hint?: string; children: ComponentChildren }) {
  const problem = useProblem(props.name, { hasParts: true });
  return (
    <fieldset aria-describedby={problem?.id}>
      <legend>{props.label}</legend>
      {props.hint && <p class="hint">{props.hint}</p>}
      {problem?.message}
      {props.children}
    </fieldset>
  );
}

function NestedTable(props: FieldProps) {
  const { schema, name, label, hint, value, onChange } = props;
  // What was typed comes back when an optional table is switched on again.
  const last = useRef(value);
  if (value != null) last.current = value;
  return (
    <Group name={name} label={label} hint={hint}>
      {schema.nullable && (
        <Tick
          name={name}
          label="Use this"
          initial={value != null}
          onChange={(ticked) => onChange(ticked ? (last.current ?? {}) : undefined)}
        />
      )}
      {(value != null || !schema.nullable) && (
        <div class="form setting-nested">
          <TableFields {...props} />
        </div>
      )}
    </Group>
  );
}

interface Item {
  id: number;
  /** Its name, in a dictionary. */
  key: string;
  value: unknown;
}

let lastId = 0;
const newItem = (key: string, value: unknown): Item => ({ id: ++lastId, key, value });

/** A list, or a dictionary. An item that is left wholly empty is not sent. */
function ItemsField({ schema, item, value, onChange, ...named }: FieldProps & { item: Schema }) {
  const isList = schema.type === "array";
  const [items, setItems] = useState(() => {
    const given = value ?? schema.default;
    if (isList) return listOf(given).map((one) => newItem("", one));
    return Object.entries(tableOf(given)).map(([key, one]) => newItem(key, one));
  });
  const isFilled = (one: Item) => one.key !== "" || one.value !== undefined;
  const change = (changed: Item[]) => {
    setItems(changed);
    const filled = changed.filter(isFilled);
    const empty = item.type === "array" ? [] : hasFields(item) ? {} : "";
    const pairs = filled.map((one) => [one.key, one.value ?? empty]);
    const whole = isList ? filled.map((one) => one.value) : Object.fromEntries(pairs);
    onChange(filled.length || needsEmpty(schema) ? whole : undefined);
  };
  const edit = (edited: Item) => change(items.map((one) => (one.id === edited.id ? edited : one)));

  const box = useRef<HTMLDivElement>(null);
  const count = useRef(items.length);
  useLayoutEffect(() => {
    // The focus goes to a new item, or to the Add button when the one that had it is removed.
    const added = ":scope > .setting-item:last-of-type :is(input, select, textarea)";
    const target = items.length > count.current ? added : ":scope > button";
    if (items.length !== count.current) box.current?.querySelector<HTMLElement>(target)?.focus();
    count.current = items.length;
  }, [items.length]);

  return (
    <Group {...named}>
      <div ref={box} class="setting-items">
        {items.map((one, at) => {
          const place = isList ? items.filter(isFilled).indexOf(one) : one.key;
          const title = `${named.label} ${at + 1}`;
          const isTaken = items.slice(0, at).some(({ key }) => key && key === one.key);
          return (
            <div key={one.id} class="setting-item" data-plain={isList && !item.properties}>
              <div class="form">
                {!isList && (
                  <KeyField item={one} isTaken={isTaken} isNeeded={isFilled(one)} onChange={edit} />
                )}
                <ValueField
                  schema={item}
                  name={under(named.name, place)}
                  label={isList ? title : (item.title ?? "Value")}
                  required
                  value={one.value}
                  onChange={(changed) => edit({ ...one, value: changed })}
                />
              </div>
              {isList && items.length > 1 && (
                <IconButton
                  icon="send"
                  label={`Move ${title} up`}
                  disabled={at === 0}
                  onClick={() => change(items.toSpliced(at, 1).toSpliced(at - 1, 0, one))}
                />
              )}
              <IconButton
                icon="close"
                label={`Remove ${title}`}
                onClick={() => change(items.toSpliced(at, 1))}
              />
            </div>
          );
        })}
        <button
          type="button"
          class="quiet"
          aria-label={`Add to ${named.label}`}
          onClick={() => setItems([...items, newItem("", undefined)])}
        >
          <Icon name="plus" />
          Add
        </button>
      </div>
    </Group>
  );
}

/** The server would never see that two items have one name, so the browser refuses that. */
function KeyField(props: {
  item: Item;
  isTaken: boolean;
  isNeeded: boolean;
  onChange: (item: Item) => void;
}) {
  const { item, isTaken } = props;
  return (
    <Field label="Name">
      {(control) => (
        <input
          ref={(input) => input?.setCustomValidity(isTaken ? "Another one has this name." : "")}
          type="text"
          autocomplete="off"
          autocapitalize="none"
          required={props.isNeeded}
          value={item.key}
          onInput={(event) => props.onChange({ ...item, key: event.currentTarget.value })}
          {...control}
        />
      )}
    </Field>
  );
}
