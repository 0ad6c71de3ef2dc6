import { useEffect, useState } from "preact/hooks";
import { useLists } from "../chat/finding/lists";
import { Link, navigate } from "../router";
import type { Skill, Version } from "../types";
import { Problem } from "../ui/Problem";
import { useResource } from "../ui/useResource";
import { FileButton } from "./files/Uploads";
import { ClassTag } from "./parts/DataClass";
import { Row, Rows } from "./parts/Rows";
import { Section, Sheet, Tag } from "./parts/Sheet";
import { Editor } from "./skills/Editor";
import { useImporter } from "./skills/useImporter";

const open = ({ name }: Version) => navigate(`/skills/${name}`);

function Proposals() {
  const { data, reload } = useLists().proposedSkills;
  useEffect(() => void reload(), [reload]);
  if (!data?.items.length) return null;
  return (
    <Section title="Proposals" hint="Learned from your chats. None is used until you approve it.">
      <Rows list={{ data: data.items }} empty="">
        {({ id, name, base }) => (
          <Row key={id} title={name} facts={[base ? "A change to your skill" : "A new skill"]}>
            <Link to={`/chats/${id}`} class="button primary">
              Review
            </Link>
          </Row>
        )}
      </Rows>
    </Section>
  );
}

function SkillRow({ name, description, version }: Skill) {
  return (
    <Row
      key={name}
      title={
        <Link to={`/skills/${name}`} class="sheet-link">
          {name}
        </Link>
      }
      tags={
        <>
          {version && <ClassTag of={version.data_class} />}
          {version?.untrusted && <Tag>Imported</Tag>}
        </>
      }
      facts={[description]}
    />
  );
}

export default function SkillsPage() {
  const { data, error } = useResource("/skills");
  const [writing, setWriting] = useState(false);
  const importer = useImporter(open);
  if (writing) {
    return (
      <Sheet title="New skill">
        <Editor onSaved={open} onCancel={() => setWriting(false)} />
      </Sheet>
    );
  }
  const shared = data?.items.filter(({ version }) => !version) ?? [];
  return (
    <Sheet
      title="Skills"
      hint="Procedures that agents reuse. To use one, write $ and its name."
      actions={
        <>
          <FileButton label="Import" accept=".md,.zip,.skill" onFiles={importer.start} />
          <button type="button" class="primary" onClick={() => setWriting(true)}>
            New skill
          </button>
        </>
      }
    >
      {importer.status}
      <Proposals />
      <Section title="Your skills">
        <Rows
          list={{ data: data?.items.filter(({ version }) => version), error }}
          empty="None yet. Write one, import a SKILL.md or a zip, or have one learned from a chat."
        >
          {SkillRow}
        </Rows>
      </Section>
      {data && shared.length + data.problems.length > 0 && (
        <Section title="Shared skills" hint="Your admin keeps these.">
          {data.problems.map((problem) => (
            <Problem key={problem} text={problem} />
          ))}
          <Rows list={{ data: shared }} empty="None can be used.">
            {SkillRow}
          </Rows>
        </Section>
      )}
    </Sheet>
  );
}
