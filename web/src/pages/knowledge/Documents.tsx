import { useEffect, useState } from "preact/hooks";
import { remove } from "../../api";
import { Link } from "../../router";
import { useAccount } from "../../ui/account";
import { Confirm } from "../../ui/DialogButton";
import { Problem } from "../../ui/Problem";
import { ClassTag } from "../parts/DataClass";
import { count } from "../parts/format";
import { RaiseButton } from "../parts/Raise";
import { Row, Rows } from "../parts/Rows";
import { Tag } from "../parts/Sheet";
import { Switch } from "../parts/Switch";
import { useList } from "../parts/useList";
import type { Collection, Document } from "./types";

export function Documents(props: { collection: Collection; onChange: () => Promise<void> }) {
  const { id, documents, pending, failed, managed, source } = props.collection;
  const me = useAccount().id;
  const [view, setView] = useState<"all" | "failed">("all");
  const only = view === "failed" && failed ? "&state=failed" : "";
  const list = useList<Document>(`/documents?collection=${id}${only}`);
  useEffect(() => void list.reload(), [documents, pending, failed]);

  return (
    <>
      {failed > 0 && (
        <Switch
          label="Documents"
          options={{ all: "All", failed: `Could not be read (${count(failed)})` }}
          value={view}
          onChange={setView}
        />
      )}
      <Rows list={list} empty="No documents yet.">
        {(document) => (
          <Row
            key={document.id}
            title={
              <Link to={`/documents/${document.id}`} class="sheet-link">
                {document.title}
              </Link>
            }
            tags={
              <>
                <ClassTag of={document.data_class} />
                {document.state === "pending" && <Tag>Being read</Tag>}
              </>
            }
            facts={source === "folder" ? [document.key] : undefined}
            below={document.state === "failed" && <Problem text={document.problem} />}
          >
            {(managed || document.added_by === me) && (
              <>
                <RaiseButton
                  path={`/documents/${document.id}`}
                  of={document.data_class}
                  subject={document.title}
                  onRaised={list.reload}
                />
                <Confirm
                  label="Remove"
                  subject={document.title}
                  title={`Remove ${document.title}?`}
                  onConfirm={() => remove(`/documents/${document.id}`).then(props.onChange)}
                >
                  Searches no longer find it, and citations of it stop opening.{" "}
                  {document.file_id ? "Its file stays in the library." : "Its text is deleted."}
                </Confirm>
              </>
            )}
          </Row>
        )}
      </Rows>
    </>
  );
}
