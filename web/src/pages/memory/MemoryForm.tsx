import { useState } from "preact/hooks";
import { post } from "../../api";
import { useLists } from "../../chat/finding/lists";
import type { Memory, Relation } from "../../types";
import { Form, type Values } from "../../ui/Form";
import { Choice, Field, Prose } from "../../ui/fields";
import { IconButton } from "../../ui/Icon";
import { ClassChoice } from "../parts/DataClass";

const MAX_RELATIONS = 20;
const EXAMPLES = { subject: "Ada", predicate: "works at", object: "the bakery" };
const BLANK: Relation = { subject: "", predicate: "", object: "", sole: false };

/** As a date field wants it, in the person's own time zone. */
function dateOf(time: Date) {
  return new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 10);
}

function Relations({ all, onChange }: { all: Relation[]; onChange: (all: Relation[]) => void }) {
  return (
    <fieldset>
      <legend>Relations</legend>
      <p class="hint">Optional. They connect people and things, so one fact leads to the next.</p>
      {all.map((relation, at) => (
        <div key={at} class="memory-relation">
          {(["subject", "predicate", "object"] as const).map((part) => (
            <input
              key={part}
              aria-label={`Relation ${at + 1}: ${part}`}
              placeholder={EXAMPLES[part]}
              value={relation[part]}
              maxLength={200}
              required
              onInput={({ currentTarget }) =>
                onChange(all.with(at, { ...relation, [part]: currentTarget.value }))
              }
            />
          ))}
          <IconButton
            icon="close"
            label={`Remove relation ${at + 1}`}
            onClick={() => onChange(all.toSpliced(at, 1))}
          />
        </div>
      ))}
      {all.length < MAX_RELATIONS && (
        <button type="button" class="sheet-link" onClick={() => onChange([...all, BLANK])}>
          Add a relation
        </button>
      )}
    </fieldset>
  );
}

/** A memory's text never changes, so a correction is a new one that supersedes the `old`. */
export function MemoryForm(props: {
  old?: Memory;
  onSaved: (memory: Memory) => unknown;
  close: () => void;
}) {
  const { old } = props;
  const projects = useLists().projects.data?.items ?? [];
  const [relations, setRelations] = useState(old?.relations ?? []);
  const save = async (values: Values) => {
    const [scope, project_id] = values.text("scope").split(" ");
    const until = values.text("until");
    const saved = await post("/memories", {
      text: values.text("text"),
      scope,
      project_id,
      data_class: values.text("data_class"),
      expires_at: until ? new Date(`${until}T23:59:59`).toISOString() : null,
      replaces: old?.id,
      relations,
    });
    props.close();
    props.onSaved(saved);
  };
  const scopes: [string, string][] = [
    ["personal", "Personal"],
    ["shared", "Shared with everyone"],
    ...projects.map(({ id, name }): [string, string] => [`project ${id}`, `The project ${name}`]),
  ];
  return (
    <Form action="Save" onSubmit={save} onCancel={props.close}>
      <Prose
        label="Fact"
        name="text"
        hint={old && "The earlier one is kept as superseded, and is no longer recalled."}
        initial={old?.text ?? ""}
        rows={3}
        required
      />
      <div class="sheet-pair">
        <Choice
          label="Scope"
          name="scope"
          options={scopes}
          initial={old?.project_id ? `project ${old.project_id}` : old?.scope}
        />
        <ClassChoice initial={old?.data_class} lowest={old?.data_class} />
      </div>
      <Field label="Expires after" hint="Leave it empty for a fact that lasts.">
        {(control) => (
          <input
            type="date"
            name="until"
            min={dateOf(new Date())}
            defaultValue={old?.expires_at && !old.expired ? dateOf(new Date(old.expires_at)) : ""}
            {...control}
          />
        )}
      </Field>
      <Relations all={relations} onChange={setRelations} />
    </Form>
  );
}
