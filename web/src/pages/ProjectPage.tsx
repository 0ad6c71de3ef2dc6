import { get, patch, remove } from "../api";
import { Link, navigate } from "../router";
import { Problem } from "../ui/Problem";
import { useAction } from "../ui/useAction";
import { useResource } from "../ui/useResource";
import { LibraryPicker } from "./files/LibraryPicker";
import { contentOf, PreviewButton } from "./files/Preview";
import { DropZone, FileButton, Transfers, useUploads } from "./files/Uploads";
import { Confirm, DialogButton } from "./parts/Dialog";
import { Form, Prose, Text, type Values } from "./parts/Form";
import { bytes, day } from "./parts/format";
import { Loaded } from "./parts/Loaded";
import { Row, Rows } from "./parts/Rows";
import { Section, Sheet, Tag } from "./parts/Sheet";
import { useList } from "./parts/useList";
import type { FileRef, Me, Project } from "./types";

interface ListedChat {
  id: string;
  title: string;
  waiting: boolean;
  updated_at: string;
}

const announce = () => dispatchEvent(new Event("freehold:chats"));

export default function ProjectPage({ id }: { id: string }) {
  return <ProjectSheet key={id} id={id} />;
}

function ProjectSheet({ id }: { id: string }) {
  const path = `/projects/${id}`;
  const project = useResource<Project>(path);
  const save = async (values: Values) => {
    await patch(path, {
      name: values.text("name").trim(),
      instructions: values.text("instructions"),
    });
    announce();
    await project.reload();
  };
  const discard = async () => {
    await remove(path);
    announce();
    navigate("/", { replace: true });
  };

  return (
    <Sheet
      title={project.data?.name ?? "Project"}
      hint="A project's chats share its instructions, its files and one workspace."
      actions={
        project.data && (
          <>
            <Link to={`/?project=${id}`} class="button primary">
              New chat in this project
            </Link>
            <Confirm
              label="Delete"
              subject="this project"
              title={`Delete ${project.data.name}?`}
              class="button"
              onConfirm={discard}
            >
              Its chats and its library files are kept. The workspace that they shared is deleted
              for good.
            </Confirm>
          </>
        )
      }
    >
      <Loaded from={project}>
        {({ name, instructions, files }) => (
          <>
            <Form action="Save" done="Saved." onSubmit={save}>
              <Text label="Name" name="name" initial={name} required />
              <Prose
                label="Instructions"
                name="instructions"
                hint="What the agent should know and do in every chat here."
                initial={instructions}
              />
            </Form>
            <Files path={path} files={files} onChange={project.reload} />
            <Chats id={id} />
          </>
        )}
      </Loaded>
    </Sheet>
  );
}

function Files(props: { path: string; files: FileRef[]; onChange: () => Promise<void> }) {
  const hasLibrary = useResource<Me>("/me").data?.grants.includes("library");
  // The list is replaced whole, and may have changed since an upload began.
  const change = async (edit: (ids: string[]) => string[]) => {
    const { files } = await get<Project>(props.path);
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

function Chats({ id }: { id: string }) {
  const chats = useList<ListedChat>(`/chats?project=${id}`);
  return (
    <Section title="Chats">
      <Rows list={chats} empty="No chats yet.">
        {(chat) => (
          <Row
            key={chat.id}
            title={
              <Link to={`/chats/${chat.id}`} class="sheet-link">
                {chat.title || "Untitled"}
              </Link>
            }
            tags={chat.waiting ? <Tag tone="wary">Waiting</Tag> : null}
            facts={[day(chat.updated_at)]}
          />
        )}
      </Rows>
    </Section>
  );
}
