import { useState } from "preact/hooks";
import { ApiError, put } from "../../api";
import type { SettingEntry, SettingForm } from "../../types";
import type { Values } from "../../ui/Form";
import { Text } from "../../ui/fields";
import { SchemaForm } from "./SchemaForm";

/** Adds an entry to a section, or edits one. */
export function EntryForm(props: {
  section: SettingForm;
  /** The name of the entry to edit. It is empty in a section that is one table or value. */
  name?: string;
  /** What a new entry starts with. */
  preset?: unknown;
  /** Fetches `section` again. */
  reload: () => Promise<unknown>;
  onSaved: (name: string) => void;
  onCancel?: () => void;
}) {
  const { section, name, reload } = props;
  const current: SettingEntry | undefined = section.entries.find((entry) => entry.name === name);
  const version = current?.version ?? 0;
  const [base, setBase] = useState(version);
  const [isSaving, setSaving] = useState(false);
  const save = async (value: unknown, values: Values) => {
    const edit = { name: name ?? values.text("name").trim(), value: value ?? null, base };
    setSaving(true);
    try {
      await put(`/admin/settings/${section.id}`, edit);
      await reload();
      props.onSaved(edit.name);
    } catch (error) {
      if (error instanceof ApiError && error.status === 409) await reload();
      throw error;
    } finally {
      setSaving(false);
    }
  };
  const newer = { value: current?.value, onLoad: () => setBase(version) };
  return (
    <SchemaForm
      schema={section.entry_schema}
      initial={current?.value ?? props.preset}
      label={section.named ? "Value" : section.title}
      newer={version === base || isSaving ? undefined : newer}
      onSubmit={save}
      onCancel={props.onCancel}
    >
      {name === undefined && (
        <Text label="Name" name="name" hint="A short name of your choice, without spaces." />
      )}
    </SchemaForm>
  );
}
