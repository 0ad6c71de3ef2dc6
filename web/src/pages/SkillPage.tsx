import { useState } from "preact/hooks";
import { remove } from "../api";
import { visible } from "../chat/Arguments";
import { Link, navigate } from "../router";
import type { Version } from "../types";
import { Confirm } from "../ui/DialogButton";
import { useResource } from "../ui/useResource";
import { CLASSES } from "./parts/DataClass";
import { Facts } from "./parts/Facts";
import { Loaded } from "./parts/Loaded";
import { isMissing, Missing } from "./parts/Missing";
import { Sheet } from "./parts/Sheet";
import { Editor } from "./skills/Editor";
import { Versions } from "./skills/Versions";

export default function SkillPage({ name }: { name: string }) {
  const loaded = useResource(`/skills/${name}`);
  const skill = loaded.data;
  const [editing, setEditing] = useState(false);
  const show = async (saved: Version) => {
    if (saved.name !== name) return navigate(`/skills/${saved.name}`);
    await loaded.reload();
    setEditing(false);
  };

  if (editing) {
    return (
      <Sheet title={`Edit ${name}`}>
        <Editor skill={skill} onSaved={show} onCancel={() => setEditing(false)} />
      </Sheet>
    );
  }
  if (isMissing(loaded.error)) {
    return (
      <Missing what="skill">
        It may have been deleted. <Link to="/skills">See all skills</Link>
      </Missing>
    );
  }
  return (
    <Sheet
      title={name}
      back={["/skills", "Skills"]}
      hint={skill?.description}
      actions={
        skill && (
          <>
            <button type="button" onClick={() => setEditing(true)}>
              {skill.version ? "Edit" : "Make my own"}
            </button>
            <a class="button" href={`/api/skills/${name}/export`} download>
              Export
            </a>
            {skill.version && (
              <Confirm
                label="Delete"
                title={`Delete ${name}?`}
                class="button"
                onConfirm={() => remove(`/skills/${name}`).then(() => navigate("/skills"))}
              >
                The skill is deleted for good, with all its versions and files.
              </Confirm>
            )}
          </>
        )
      }
    >
      <Loaded from={loaded}>
        {({ text, files, version }) => (
          <>
            <pre class="sheet-text">{visible(text)}</pre>
            <Facts
              values={{
                Shared: !version && "Your admin keeps it. Your own of this name takes its place.",
                "Data class": version && CLASSES[version.data_class],
                Imported: version?.untrusted && "A chat that loads it has read untrusted content.",
                Files: files.length > 0 && <code>{visible(files.join(", "))}</code>,
              }}
            />
            {version && <Versions key={version.id} current={version} onChange={loaded.reload} />}
          </>
        )}
      </Loaded>
    </Sheet>
  );
}
