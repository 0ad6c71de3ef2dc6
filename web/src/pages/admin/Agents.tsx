import { put } from "../../api";
import { Link, navigate } from "../../router";
import type { Agent } from "../../types";
import { DialogButton } from "../../ui/DialogButton";
import { Form, type Values } from "../../ui/Form";
import { Prose, Text } from "../../ui/fields";
import { ClassTag } from "../parts/DataClass";
import { Row, Rows } from "../parts/Rows";
import { Section, Tag } from "../parts/Sheet";
import { useList } from "../parts/useList";

const TEMPLATE = `---
description: What it is for. Triage reads this to choose an agent.
tools: [search, read_file]
---
Its instructions.
`;

export const FILE_HINT =
  "Its settings between the dashes, and then its instructions. It is in force once it is saved.";

export function AgentTags({ agent }: { agent: Agent }) {
  const from = agent.locked ? "Locked: a file" : "Your own";
  const own = agent.built_in ? `${from}, in place of the built-in` : from;
  return (
    <>
      {agent.own_file ? (
        <Tag tone={agent.locked ? undefined : "good"}>{own}</Tag>
      ) : (
        <Tag>Built in</Tag>
      )}
      {!agent.listed && <Tag>Unlisted</Tag>}
      {agent.data_class === "local-only" && <ClassTag of={agent.data_class} />}
      {agent.problem && <Tag tone="bad">Has an error</Tag>}
      {agent.missing.length > 0 && <Tag tone="bad">Missing tools</Tag>}
    </>
  );
}

export const missingInWords = ({ missing }: Agent) =>
  missing.length ? `It names tools that do not exist: ${missing.join(", ")}.` : "";

function NewAgent({ close }: { close: () => void }) {
  const create = async (values: Values) => {
    const path = `/admin/agents/${values.text("name")}`;
    await put(path, { text: values.text("text") });
    navigate(path);
  };
  return (
    <div class="sheet-source">
      <Form action="Create" onSubmit={create} onCancel={close}>
        <Text
          label="Name"
          name="name"
          hint="Up to 64 small letters, digits, - and _"
          pattern="[a-z0-9][a-z0-9_\-]{0,63}"
          required
        />
        <Prose label="Text" name="text" hint={FILE_HINT} initial={TEMPLATE} rows={12} required />
      </Form>
    </div>
  );
}

export function Agents() {
  const agents = useList("/admin/agents");
  return (
    <Section
      title="Agents"
      hint="Each is one Markdown text, with its tools and its instructions."
      actions={
        <DialogButton label="New agent" title="New agent" class="button" wide>
          {(close) => <NewAgent close={close} />}
        </DialogButton>
      }
    >
      <Rows list={agents} empty="There are no agents.">
        {(agent) => (
          <Row
            key={agent.name}
            title={<Link to={`/admin/agents/${agent.name}`}>{agent.name}</Link>}
            tags={<AgentTags agent={agent} />}
            facts={[agent.description, missingInWords(agent)]}
          />
        )}
      </Rows>
    </Section>
  );
}
