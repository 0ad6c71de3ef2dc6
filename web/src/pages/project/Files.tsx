import { get, patch } from "../../api";
import type { FileRef } from "../../types";
import { useGrant } from "../../ui/account";
import { DialogButton } from "../../ui/DialogButton";
import { Problem } from "../../ui/Problem";
import { useAction } from "../../ui/useAction";
import { LibraryPicker } from "../files/LibraryPicker";
import { contentOf, PreviewButton } from "../files/Preview";
import { DropZone, FileButton, Transfers, useUploads } from "../files/Uploads";
import { bytes } from "../parts/format";
import { Row, Rows } from "../parts/Rows";
import { Section } from "../parts/Sheet";

export function Files(props: {
  path: `/projects/${string}`;
  files: FileRef[];
  onChange: () => Promise<void>;
}) {
  const hasLibrary = useGrant("library");
  // The list is replaced whole, and may have changed since an upload began.
  const change = async (edit: (ids: string[]) => string[]) => {
    const { files } = await get(props.path);
    await patch(props.path, { files: [...new Set(edit(files.map(({ id }) => id)))] });
    await props.onChange();
  };
  const add = (file: FileRef) => change((ids) => [...ids, file.id]);
  const drop = useAction((file: FileRef) => change((ids) => ids.filter((id) => id !== file.id)));
  const uploads = useUploads("/files", add);

  return (
    <Section
      title="Files"
      hint="Removing one here leaves it in the library."
      actions={
        hasLibrary && (
          <>
            <FileButton label="Upload" multiple onFiles={uploads.start} />
            <DialogButton label="Add from the library" title="Add from the library" class="button">
              {() => <LibraryPicker chosen={props.files} onChoose={add} />}
            </DialogButton>
          </>
        )
      }
    >
      {hasLibrary && (
        <DropZone label="Drop files to add them to the project" onFiles={uploads.start} />
      )}
      <Transfers uploads={uploads} />
      <Problem text={drop.error} />
      <Rows list={{ data: props.files }} empty="No files yet.">
        {(file) => (
          <Row
            key={file.id}
            title={<PreviewButton name={file.name} size={file.size} url={contentOf(file.id)} />}
            facts={[bytes(file.size)]}
          >
            <button
              type="button"
              class="quiet"
              aria-label={`Remove ${file.name}`}
              disabled={drop.busy}
              onClick={() => drop.run(file)}
            >
              Remove
            </button>
          </Row>
        )}
      </Rows>
    </Section>
  );
}
