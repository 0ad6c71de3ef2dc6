import { patch, remove } from "../../api";
import { upload } from "../../transfer";
import type { Collection, Document } from "../../types";
import { useAccount, useGrant } from "../../ui/account";
import { DialogButton } from "../../ui/DialogButton";
import { Form, type Values } from "../../ui/Form";
import { Field, Text, Tick } from "../../ui/fields";

/** The buttons that rename a document and replace its file, for those who may. */
export function Editing(props: {
  document: Document;
  collection: Collection;
  class?: string;
  onChange: () => Promise<unknown>;
}) {
  const { id, title, added_by, file_id, data_class } = props.document;
  const isMine = added_by === useAccount().id;
  const hasLibrary = useGrant("library");
  if (!isMine && !props.collection.kept) return null;

  const rename = (values: Values) => patch(`/documents/${id}`, { title: values.text("title") });
  const replace = async (values: Values, form: HTMLFormElement) => {
    const chosen = new FormData(form).get("file") as File;
    const watch = { signal: new AbortController().signal, onProgress: () => {} };
    const file = await upload("/files", chosen, { data_class }, watch);
    await patch(`/documents/${id}`, {
      file: file.id,
      modified_at: new Date(chosen.lastModified).toISOString(),
      delete_earlier_file: values.has("delete"),
    }).catch(async (error) => {
      // Without a refusal the change may have been made, and the document would go with the file.
      if (error.status >= 400 && error.status < 500) await remove(`/files/${file.id}`);
      throw error;
    });
  };
  const button = { subject: title, class: props.class };
  return (
    <>
      <DialogButton label="Rename" title={`Rename ${title}`} {...button}>
        {(close) => (
          <Form
            action="Rename"
            onSubmit={(values) => rename(values).then(props.onChange).then(close)}
            onCancel={close}
          >
            <Text label="Title" name="title" initial={title} pattern=".*\S.*" required />
          </Form>
        )}
      </DialogButton>
      {added_by && hasLibrary && (
        <DialogButton label="Replace" title={`Replace ${title}`} {...button}>
          {(close) => (
            <Form
              action="Replace"
              onSubmit={(...form) =>
                replace(...form)
                  .then(props.onChange)
                  .then(close)
              }
              onCancel={close}
            >
              <Field label="New file" hint="The title and links stay. The old text is deleted.">
                {(control) => <input type="file" name="file" required {...control} />}
              </Field>
              {isMine && file_id && (
                <Tick
                  label="Delete the old file from the library"
                  name="delete"
                  hint="It stays if it is shared, or if a chat, a project or another document has used it."
                  initial
                />
              )}
            </Form>
          )}
        </DialogButton>
      )}
    </>
  );
}
