import { patch, remove } from "../api";
import { Link, navigate } from "../router";
import { Confirm } from "../ui/DialogButton";
import { Form, type Values } from "../ui/Form";
import { Prose, Text } from "../ui/fields";
import { useResource } from "../ui/useResource";
import { Loaded } from "./parts/Loaded";
import { Sheet } from "./parts/Sheet";
import { Chats } from "./project/Chats";
import { Files } from "./project/Files";

const announce = () => dispatchEvent(new Event("freehold:chats"));

export default function ProjectPage({ id }: { id: string }) {
  const path = `/projects/${id}` as const;
  const project = useResource(path);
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
              Its chats are kept, each with the files that it was given or has written. So are its
              files in the library. Anything else in its workspace is deleted for good.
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
