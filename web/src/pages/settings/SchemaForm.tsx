import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import { ApiError } from "../../api";
import { Form, type Values } from "../../ui/Form";
import { useResource } from "../../ui/useResource";
import { ChoicesContext } from "./plainFields";
import { expand, hasFields, rebase, type Schema, same, toSend } from "./schema";
import { TableFields, ValueField } from "./ValueField";
import "./settings.css";

/** The name of the one field of a schema that is not a table. */
const WHOLE = "value";

function atWholeField(error: unknown): never {
  if (!(error instanceof ApiError)) throw error;
  const fields = Object.entries(error.fields).map(([path, message]) => [
    path === "name" ? path : [WHOLE, path].filter(Boolean).join("."),
    message,
  ]);
  throw new ApiError(error.message, error.status, Object.fromEntries(fields));
}

/** While there are edits, ask before a link or a reload takes them away. */
function useLeavingQuestion(isEdited: boolean) {
  // A layout effect ends as soon as the form does, before whatever follows its saving.
  useLayoutEffect(() => {
    if (!isEdited) return;
    const onUnload = (event: Event) => event.preventDefault();
    const onClick = (event: MouseEvent) => {
      const leaves = (event.target as Element).closest("a[href^='/']");
      if (!leaves || event.metaKey || event.ctrlKey || event.shiftKey) return;
      if (confirm("Leave without saving your changes?")) return;
      event.preventDefault();
      event.stopImmediatePropagation();
    };
    addEventListener("beforeunload", onUnload);
    addEventListener("click", onClick, true);
    return () => {
      removeEventListener("beforeunload", onUnload);
      removeEventListener("click", onClick, true);
    };
  }, [isEdited]);
}

/** A form for any JSON Schema of the settings. It sends only the fields that are set. */
export function SchemaForm(props: {
  schema: object;
  initial?: unknown;
  /** The label of the one field, if the schema is not a table. */
  label?: string;
  action?: string;
  busy?: string;
  /** `value` is undefined if the one field is empty. `values` has the fields among `children`. */
  onSubmit: (value: unknown, values: Values) => Promise<unknown>;
  onCancel?: () => void;
  /** A version that was saved since `initial`. The form offers to load it, and keeps the edits. */
  newer?: { value: unknown; onLoad: () => void };
  /** Fields that come before those of the schema, such as the entry's name. */
  children?: ComponentChildren;
}) {
  const { newer } = props;
  const schema = useMemo(() => expand(props.schema as Schema), [props.schema]);
  const choices = useResource("/admin/setting-choices");
  const [loaded, setLoaded] = useState({
    value: (props.initial ?? undefined) as unknown,
    times: 0,
  });
  const [value, setValue] = useState<unknown>(loaded.value);

  useLeavingQuestion(!same(toSend(schema, value), toSend(schema, loaded.value)));

  const loadNewer = () => {
    const theirs = newer?.value ?? undefined;
    setValue(rebase(loaded.value, value, theirs));
    setLoaded({ value: theirs, times: loaded.times + 1 });
    newer?.onLoad();
  };
  const submit = async (values: Values) => {
    const sent = props.onSubmit(toSend(schema, value), values);
    await (hasFields(schema) ? sent : sent.catch(atWholeField));
    setLoaded({ ...loaded, value });
  };
  const shared = { schema, value, onChange: setValue };
  return (
    <Form
      key={loaded.times}
      action={props.action ?? "Save"}
      busy={props.busy ?? "Trying it…"}
      onSubmit={submit}
      onCancel={props.onCancel}
    >
      {props.children}
      <ChoicesContext.Provider value={choices.data}>
        {hasFields(schema) ? (
          <TableFields {...shared} name="" />
        ) : (
          <ValueField {...shared} name={WHOLE} label={props.label ?? "Value"} />
        )}
      </ChoicesContext.Provider>
      {newer && (
        <div class="setting-newer" role="status">
          <p>This was changed after you opened it. Load the change, check the form, and save.</p>
          <button type="button" onClick={loadNewer}>
            Load it and keep my edits
          </button>
        </div>
      )}
    </Form>
  );
}
