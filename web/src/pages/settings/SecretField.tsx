/** A secret is typed once. The server keeps it, and afterwards says only that it is stored. */

import { useEffect, useRef, useState } from "preact/hooks";
import { Choice, Field, useProblem } from "../../ui/fields";
import { Tag } from "../parts/Sheet";
import { type FieldProps, TextField } from "./plainFields";
import { isTable, type Schema, secretIn, tableOf } from "./schema";

const TEXT: Schema = { type: "string" };

/** A secret, or a value that may also be plain text or each person's own secret. */
export function SecretField(props: FieldProps) {
  const { schema, label, value, onChange } = props;
  const { prefix, ...source } = tableOf(value);
  const mayBeText = Boolean(schema.anyOf);
  const mayBePersonal = Boolean(secretIn(schema)?.properties?.personal);
  const [kind, setKind] = useState(() => {
    if (source.personal) return "personal";
    return mayBeText && !isTable(value) ? "text" : "secret";
  });
  const withPrefix = (chosen: unknown) => onChange(chosen && { ...chosen, prefix });
  const secret = <TypedOnce {...props} value={source} onChange={withPrefix} />;
  if (!mayBeText && !mayBePersonal) return secret;

  const kinds: [string, string][] = [["secret", "A secret, never shown again"]];
  if (mayBeText) kinds.unshift(["text", "Plain text"]);
  if (mayBePersonal) kinds.push(["personal", "Each person's own secret"]);
  const choose = (chosen: string) => {
    setKind(chosen);
    // What was typed as text can become a secret, but a secret never becomes text.
    onChange(chosen === "secret" && typeof value === "string" ? { new_secret: value } : undefined);
  };
  return (
    <div class="setting-secret">
      {kind === "secret" && secret}
      {kind === "text" && <TextField {...props} schema={TEXT} />}
      {kind === "personal" && (
        <TextField
          {...props}
          schema={TEXT}
          hint="The name under which each person stores theirs, on the Tools page."
          value={source.personal}
          onChange={(personal) => withPrefix(personal && { personal })}
        />
      )}
      <Choice name="" label={`${label} is`} options={kinds} initial={kind} onChange={choose} />
      {mayBePersonal && isTable(value) && (mayBeText || prefix !== undefined) && (
        <TextField
          schema={TEXT}
          name=""
          label="Text before the secret"
          hint="For example Bearer and a space."
          value={prefix}
          onChange={(typed) => onChange({ ...source, prefix: typed })}
        />
      )}
    </div>
  );
}

function TypedOnce({ schema, value, onChange, required, ...named }: FieldProps) {
  const { stored, new_secret: typed = "" } = tableOf(value);
  const [kept, setKept] = useState(stored);
  const [isReplacing, setReplacing] = useState(false);
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    if (isReplacing) input.current?.focus();
  }, [isReplacing]);
  // The server asks for the secret again when its address has changed.
  const isAskedFor = useProblem(named.name);
  const forget = () => {
    setKept(undefined);
    setReplacing(true);
    onChange(undefined);
  };
  if (kept && !typed && !isReplacing && !isAskedFor) {
    return (
      <fieldset>
        <legend>{named.label}</legend>
        {named.hint && <p class="hint">{named.hint}</p>}
        <div class="setting-stored">
          <Tag tone="good">Stored</Tag>
          <button
            type="button"
            class="quiet"
            aria-label={`Replace ${named.label}`}
            onClick={() => setReplacing(true)}
          >
            Replace
          </button>
          {!required && (
            <button
              type="button"
              class="quiet"
              aria-label={`Clear ${named.label}`}
              onClick={forget}
            >
              Clear
            </button>
          )}
        </div>
      </fieldset>
    );
  }
  const type = (text: string) => onChange(text ? { new_secret: text } : kept && { stored: kept });
  return (
    <Field {...named}>
      {(control) => (
        <input
          ref={input}
          type="password"
          autocomplete="new-password"
          placeholder={kept && !isAskedFor ? "Leave empty to keep the stored one" : undefined}
          value={String(typed)}
          onInput={(event) => type(event.currentTarget.value)}
          {...control}
        />
      )}
    </Field>
  );
}
