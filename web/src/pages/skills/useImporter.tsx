import { useState } from "preact/hooks";
import { ApiError } from "../../api";
import { upload } from "../../transfer";
import type { Version } from "../../types";
import { TitledDialog } from "../../ui/Dialog";
import { Form } from "../../ui/Form";
import { Text } from "../../ui/fields";
import { Problem } from "../../ui/Problem";
import { useAction } from "../../ui/useAction";

/** Imports a skill's file. If its name is taken, `status` holds the question of what to do. */
export function useImporter(onImported: (version: Version) => unknown) {
  const [clash, setClash] = useState<{ file: File; message: string }>();
  const send = (file: File, fields: Record<string, string>) => {
    const watch = { onProgress: () => {}, signal: new AbortController().signal };
    return upload("/skills/import", file, fields, watch).then(onImported);
  };
  const start = useAction((file: File) =>
    send(file, {}).catch((error) => {
      if (!(error instanceof ApiError) || error.status !== 409) throw error;
      setClash({ file, message: error.message });
    }),
  );
  const close = () => setClash(undefined);
  const status = (
    <>
      {start.busy && <p class="working">Importing</p>}
      <Problem text={start.error} />
      {clash && (
        <TitledDialog title="That name is taken" class="roomy" onClose={close}>
          <p>{clash.message}</p>
          <Form
            action="Keep both"
            onSubmit={(values) => send(clash.file, { name: values.text("name").trim() })}
          >
            <Text
              label="Name for the imported skill"
              name="name"
              hint="Lowercase letters, digits and hyphens."
              required
            />
          </Form>
          <Form
            action="Replace"
            danger
            onSubmit={() => send(clash.file, { replace: "true" })}
            onCancel={close}
          >
            <p class="hint">Or use the imported text and files in place of the present ones.</p>
          </Form>
        </TitledDialog>
      )}
    </>
  );
  return { start: ([file]: File[]) => file && start.run(file), status };
}
