import { useEffect, useState } from "preact/hooks";
import { remove } from "../../api";
import { Link } from "../../router";
import type { Collection, Document } from "../../types";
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
import { Age, factsOf, NotRead } from "./about";
import { Editing } from "./Editing";
import { isOver, useFolderUploads } from "./folders";

export function Documents(props: { collection: Collection; onChange: () => Promise<void> }) {
  const { id, documents, pending, failed, skipped, managed, is_missing } = props.collection;
  const me = useAccount().id;
  const views = {
    all: "All",
    ...(failed > 0 && { failed: `Could not be read (${count(failed)})` }),
    ...(skipped > 0 && { skipped: `Left out (${count(skipped)})` }),
  } as Record<string, string>;
  const [chosen, setView] = useState("all");
  const view = chosen in views ? chosen : "all";
  const only = view === "all" ? "" : `&state=${view}`;
  const list = useList(`/documents?collection=${id}${only}`);
  // A folder that is added again can change documents and leave every count as it was.
  const sent = useFolderUploads().filter(isOver).at(-1);
  useEffect(() => void list.reload(), [documents, pending, failed, skipped, sent]);
  const onChange = () => Promise.all([props.onChange(), list.reload()]);
  const isOwn = ({ added_by }: Document) => Boolean(added_by) && (managed || added_by === me);

  return (
    <>
      {failed + skipped > 0 && (
        <Switch label="Documents" options={views} value={view} onChange={setView} />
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
                <Age of={document} />
                {document.state === "pending" && <Tag>Being read</Tag>}
              </>
            }
            facts={factsOf(document)}
            below={
              <>
                {document.state === "failed" ? (
                  <Problem text={document.problem} />
                ) : (
                  document.problem && <p class="hint">{document.problem}</p>
                )}
                <NotRead omissions={document.omissions} most={2} />
              </>
            }
          >
            {document.state !== "skipped" && (
              <Editing document={document} collection={props.collection} onChange={onChange} />
            )}
            {isOwn(document) && (
              <RaiseButton
                path={`/documents/${document.id}`}
                of={document.data_class}
                subject={document.title}
                onRaised={list.reload}
              />
            )}
            {(isOwn(document) || is_missing) && (
              <Confirm
                label="Remove"
                subject={document.title}
                title={`Remove ${document.title}?`}
                onConfirm={() => remove(`/documents/${document.id}`).then(props.onChange)}
              >
                Searches no longer find it, and citations of it stop opening.{" "}
                {document.file_id ? "Its file stays in the library." : "Its text is deleted."}
              </Confirm>
            )}
          </Row>
        )}
      </Rows>
    </>
  );
}
