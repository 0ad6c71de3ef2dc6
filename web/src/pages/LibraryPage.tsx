import { useState } from "preact/hooks";
import { patch, remove } from "../api";
import type { LibraryFile, Space } from "../types";
import { Confirm, DialogButton } from "../ui/DialogButton";
import { Form, type Values } from "../ui/Form";
import { Text } from "../ui/fields";
import { Thumbnail } from "./files/Pictures";
import { contentOf, Download, PreviewButton } from "./files/Preview";
import { DropZone, FileButton, Transfers, useUploads } from "./files/Uploads";
import { ClassChoice, ClassTag } from "./parts/DataClass";
import { Dependents } from "./parts/Dependents";
import { bytes, day } from "./parts/format";
import { RaiseButton } from "./parts/Raise";
import { Row, Rows } from "./parts/Rows";
import { Sheet } from "./parts/Sheet";
import { Switch } from "./parts/Switch";
import { useList } from "./parts/useList";
import { useSearch } from "./parts/useSearch";

const SPACES = { private: "My files", shared: "Shared" };
const REACH: Record<string, string> = {
  private: "Private files reach a cloud model only if you pick one for the chat.",
  "local-only": "Local-only files never reach a cloud model or the network.",
  public: "Public files may reach any model.",
};
const EMPTY = {
  private: "No files yet. What you upload, attach or publish is kept here.",
  shared: "Nothing is shared yet.",
};

export default function LibraryPage() {
  const [space, setSpace] = useState<Space>("private");
  const [dataClass, setDataClass] = useState("private");
  const { q, field } = useSearch("Search files");

  const files = useList(`/files?${new URLSearchParams({ space, ...(q && { q }) })}`);
  const uploads = useUploads("/files", files.reload);
  const add = (chosen: File[]) => uploads.start(chosen, { space, data_class: dataClass });
  const where = space === "shared" ? "share them with everyone" : "add them to your own";

  return (
    <Sheet title="Library" hint="Files that outlast a chat. Agents can find and use them.">
      <div class="files-bar">
        <Switch label="Space" options={SPACES} value={space} onChange={setSpace} />
        {field}
      </div>
      <div class="files-upload">
        <FileButton label="Upload" class="primary" multiple onFiles={add} />
        <p class="hint">or drop files here</p>
        <ClassChoice onChange={setDataClass} />
        <p class="hint files-reach">
          {space === "shared" && "Everyone with a library can read these. "}
          {REACH[dataClass]}
        </p>
      </div>
      <DropZone label={`Drop files to ${where}`} onFiles={add} />
      <Transfers uploads={uploads} />
      <Rows list={files} empty={q ? `No file matches “${q}”.` : EMPTY[space]}>
        {(file) => <FileRow key={file.id} file={file} onChange={files.reload} />}
      </Rows>
    </Sheet>
  );
}

function FileRow({ file, onChange }: { file: LibraryFile; onChange: () => Promise<void> }) {
  const { id, name, size, data_class } = file;
  const rename = (values: Values) =>
    patch(`/files/${id}`, { name: values.text("name").trim() }).then(onChange);
  return (
    <Row
      title={
        <>
          <Thumbnail url={contentOf(id)} type={file} />
          <PreviewButton name={name} size={size} url={contentOf(id)} />
        </>
      }
      tags={<ClassTag of={data_class} />}
      facts={[file.type_name, bytes(size), day(file.created_at), !file.mine && "from someone else"]}
    >
      <Download name={name} url={contentOf(id)} />
      {file.mine && (
        <>
          <DialogButton label="Rename" subject={name} title={`Rename ${name}`}>
            {(close) => (
              <Form action="Rename" onSubmit={(v) => rename(v).then(close)} onCancel={close}>
                <Text
                  label="Name"
                  name="name"
                  hint="It keeps its type, and links to it keep working."
                  initial={name}
                  required
                />
              </Form>
            )}
          </DialogButton>
          <RaiseButton path={`/files/${id}`} of={data_class} subject={name} onRaised={onChange} />
          <Confirm
            label="Delete"
            subject={name}
            title={`Delete ${name}?`}
            onConfirm={() => remove(`/files/${id}`).then(onChange)}
            details={<Dependents path={`/files/${id}`} />}
          >
            The file is deleted for good, and links to it stop working. Chats that have used it keep
            their own copies until you delete those chats.
          </Confirm>
        </>
      )}
    </Row>
  );
}
