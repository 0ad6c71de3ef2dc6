import { useState } from "preact/hooks";
import { post } from "../../api";
import type { Collection, DataClass, FileRef } from "../../types";
import { useGrant } from "../../ui/account";
import { DialogButton } from "../../ui/DialogButton";
import { isFromFolder } from "../../ui/dropped";
import { Form, type Values } from "../../ui/Form";
import { Prose, Text } from "../../ui/fields";
import { LibraryPicker } from "../files/LibraryPicker";
import { DropZone, FileButton, Transfers, useUploads } from "../files/Uploads";
import { ClassChoice } from "../parts/DataClass";
import { FolderUploads } from "./FolderUploads";
import { sendFolders } from "./folders";

/** Without a collection, documents join the person's default one. */
export function Adding(props: { collection?: Collection; onAdded: () => Promise<unknown> }) {
  const { collection, onAdded } = props;
  const initial = collection?.data_class === "local-only" ? "local-only" : "private";
  const [data_class, setDataClass] = useState<DataClass>(initial);
  const [chosen, setChosen] = useState<FileRef[]>([]);
  const add = (fields: object) =>
    post("/documents", { collection_id: collection?.id, data_class, ...fields }).then(onAdded);

  const uploads = useUploads("/files", (file: FileRef, sent: File) =>
    add({ file: file.id, modified_at: new Date(sent.lastModified).toISOString() }),
  );
  const upload = (files: File[]) => {
    const target = { data_class, ...(collection && { collection_id: collection.id }) };
    sendFolders(files.filter(isFromFolder), target).then(onAdded);
    uploads.start(
      files.filter((file) => !isFromFolder(file)),
      { data_class },
    );
  };
  const choose = (file: FileRef) =>
    add({ file: file.id }).then(() => setChosen((all) => [...all, file]));
  const paste = (values: Values) => add({ title: values.text("title"), text: values.text("text") });
  const hasLibrary = useGrant("library");

  return (
    <>
      <div class="files-upload knowledge-adding">
        <div class="actions">
          {hasLibrary && (
            <>
              <FileButton label="Upload" class="primary" multiple onFiles={upload} />
              <FileButton label="Add a folder" folder onFiles={upload} />
              <DialogButton label="From the library" title="Add from the library" class="button">
                {() => <LibraryPicker chosen={chosen} onChoose={choose} />}
              </DialogButton>
            </>
          )}
          <DialogButton label="Paste text" title="Add a text" class="button">
            {(close) => (
              <Form action="Add" onSubmit={(values) => paste(values).then(close)} onCancel={close}>
                <Text label="Title" name="title" required />
                <Prose label="Text" name="text" initial="" rows={10} required />
              </Form>
            )}
          </DialogButton>
        </div>
        <ClassChoice initial={initial} lowest={collection?.data_class} onChange={setDataClass} />
        <p class="hint files-reach">
          {hasLibrary && "Or drop files and folders here. Add a folder again to update it. "}
          {!collection && "A folder becomes a collection, and the rest goes into Documents."}
          {collection?.group_name && `Everyone in ${collection.group_name} can read what you add.`}
        </p>
      </div>
      {hasLibrary && <DropZone label="Drop files or folders to add them" onFiles={upload} />}
      <Transfers uploads={uploads} />
      <FolderUploads onChange={onAdded} />
    </>
  );
}
