import { type ComponentChildren, Fragment } from "preact";
import { useState } from "preact/hooks";
import { post, remove } from "../api";
import { Link } from "../router";
import type { Entry } from "../types";
import { useGrant } from "../ui/account";
import { Confirm } from "../ui/DialogButton";
import { Problem } from "../ui/Problem";
import { useAction } from "../ui/useAction";
import { useResource } from "../ui/useResource";
import { Download, PreviewButton } from "./files/Preview";
import { bytes } from "./parts/format";
import { Loaded } from "./parts/Loaded";
import { Row, Rows } from "./parts/Rows";
import { Sheet, Tag } from "./parts/Sheet";
import { useList } from "./parts/useList";
import { TerminalSection } from "./terminal/TerminalSection";

export default function WorkspacePage({ chatId }: { chatId: string }) {
  const chat = useResource(`/chats/${chatId}`);
  return (
    <Sheet
      title="Workspace"
      hint={chat.data && `The working files of “${chat.data.title || "Untitled"}”.`}
      actions={
        <Link to={`/chats/${chatId}`} class="button">
          Back to the chat
        </Link>
      }
    >
      <Loaded from={chat}>
        {() => (
          <>
            <Browser base={`/chats/${chatId}/workspace`} />
            <TerminalSection chatId={chatId} />
          </>
        )}
      </Loaded>
    </Sheet>
  );
}

function Browser({ base }: { base: `/chats/${string}/workspace` }) {
  const [trail, setTrail] = useState<string[]>([]);
  const entries = useList(`${base}?path=${encodeURIComponent(trail.join("/") || ".")}`);
  const enter = (path: string) => {
    setTrail(path.split("/").filter((part) => part && part !== "."));
    // The folder's own button is about to go, and the keyboard's place with it.
    document.querySelector<HTMLElement>(".files-trail button")?.focus();
  };
  const discard = (path: string) =>
    remove(`${base}?path=${encodeURIComponent(path)}`).then(entries.reload);
  const deleteButton = ({ name, path, kind }: Entry) => (
    <Confirm
      label="Delete"
      subject={name}
      title={`Delete ${name}?`}
      onConfirm={() => discard(path)}
    >
      {kind === "folder" ? "The folder and all in it are" : "It is"} deleted for good. Copies in the
      library stay.
    </Confirm>
  );
  return (
    <>
      <nav class="files-trail" aria-label="Folders">
        {["All files", ...trail].map((name, depth) => (
          <Fragment key={depth}>
            {depth > 0 && <span aria-hidden="true">/</span>}
            <button
              type="button"
              class="sheet-link"
              aria-current={depth === trail.length ? "location" : undefined}
              onClick={() => setTrail(trail.slice(0, depth))}
            >
              {name}
            </button>
          </Fragment>
        ))}
        <button type="button" class="quiet" onClick={entries.reload}>
          Refresh
        </button>
        {trail.length === 0 && !!entries.data?.length && (
          <Confirm label="Delete all" title="Delete all files?" onConfirm={() => discard(".")}>
            Every file here is deleted for good. In a project, that includes the files of its other
            chats. Copies in the library stay.
          </Confirm>
        )}
      </nav>
      <Rows list={entries} empty="No files here yet.">
        {(entry) =>
          entry.kind === "file" ? (
            <FileRow key={entry.path} entry={entry} base={base}>
              {deleteButton(entry)}
            </FileRow>
          ) : entry.kind === "folder" ? (
            <Row
              key={entry.path}
              title={
                <button type="button" class="sheet-link" onClick={() => enter(entry.path)}>
                  {entry.name}/
                </button>
              }
              facts={["Folder"]}
            >
              {deleteButton(entry)}
            </Row>
          ) : (
            <Row key={entry.path} title={entry.name} facts={["A link or a special file"]}>
              {deleteButton(entry)}
            </Row>
          )
        }
      </Rows>
    </>
  );
}

function FileRow(props: { entry: Entry; base: string; children: ComponentChildren }) {
  const { name, path, size } = props.entry;
  const url = `/api${props.base}/content?path=${encodeURIComponent(path)}`;
  const hasLibrary = useGrant("library");
  const [published, setPublished] = useState(false);
  const publish = useAction(async () => {
    setPublished(false);
    await post(`${props.base}/publish`, { path });
    setPublished(true);
  });
  return (
    <Row
      title={<PreviewButton name={name} size={size} url={url} />}
      tags={
        <>
          <span role="status">{published && <Tag tone="good">Copied to your library</Tag>}</span>
          <Problem text={publish.error} />
        </>
      }
      facts={[bytes(size)]}
    >
      <Download name={name} url={url} />
      {hasLibrary && (
        <button
          type="button"
          class="quiet"
          aria-label={`Publish ${name} to the library`}
          aria-disabled={publish.busy}
          onClick={() => publish.busy || publish.run()}
        >
          Publish
        </button>
      )}
      {props.children}
    </Row>
  );
}
