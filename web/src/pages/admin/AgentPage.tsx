import { useState } from "preact/hooks";
import { ApiError, get, put, remove } from "../../api";
import { Link, navigate } from "../../router";
import type { AgentFile } from "../../types";
import { Confirm } from "../../ui/DialogButton";
import { Form, type Values } from "../../ui/Form";
import { Prose } from "../../ui/fields";
import { Problem } from "../../ui/Problem";
import { useResource } from "../../ui/useResource";
import { Loaded } from "../parts/Loaded";
import { isMissing, Missing } from "../parts/Missing";
import { Sheet } from "../parts/Sheet";
import { AgentTags, FILE_HINT, missingInWords } from "./Agents";

function Editor(props: { agent: AgentFile; onSaved: () => Promise<void> }) {
  // As it was when the editing began, however often the page has been loaded since.
  const [first] = useState(props.agent);
  const [base, setBase] = useState(first.digest);
  const [rival, setRival] = useState<AgentFile>();
  const path = `/admin/agents/${first.name}` as const;

  const save = async (values: Values) => {
    try {
      setBase((await put(path, { text: values.text("text"), base })).digest);
    } catch (error) {
      if (!(error instanceof ApiError) || error.status !== 409) throw error;
      const now = await get(path).catch(() => undefined);
      if (now?.digest === base) throw error;
      setRival(now);
      setBase(now?.digest ?? "");
      throw new Error(
        "Not saved: the agent has changed since you began. Your text is still here. Save again to replace it.",
      );
    }
    setRival(undefined);
    await props.onSaved();
  };
  const hint = props.agent.own_file
    ? FILE_HINT
    : `${FILE_HINT} Saving makes a version of your own, and you can go back.`;
  return (
    <div class="sheet-source">
      <Form action="Save" done="Saved, and in force." onSubmit={save}>
        <Prose
          label={`${first.name}.md`}
          name="text"
          hint={hint}
          initial={first.text}
          rows={18}
          required
        />
        {rival && (
          <details open>
            <summary>What it says now</summary>
            <pre class="sheet-text">{rival.text}</pre>
          </details>
        )}
      </Form>
    </div>
  );
}

function LockedText({ agent }: { agent: AgentFile }) {
  return (
    <>
      <p class="hint">
        This agent is the file <code>agents/{agent.name}.md</code> in Freehold's home, so it can be
        changed only there. To make a variant, copy its text into a new agent.
      </p>
      <pre class="sheet-text">{agent.text}</pre>
    </>
  );
}

export function AgentPage({ name }: { name: string }) {
  const path = `/admin/agents/${name}` as const;
  const loaded = useResource(path);
  const agent = loaded.data;
  // Its text must outlive a deletion from elsewhere.
  if (isMissing(loaded.error) && !agent) {
    return (
      <Missing what="agent">
        It may have been deleted. <Link to="/admin/agents">See all agents</Link>
      </Missing>
    );
  }
  return (
    <Sheet
      title={name}
      hint={agent?.description}
      back={["/admin/agents", "Agents"]}
      actions={
        agent?.own_file &&
        !agent.locked && (
          <Confirm
            label={agent.built_in ? "Go back to the built-in" : "Delete"}
            title={`Delete your ${name}?`}
            class="button"
            onConfirm={() => remove(path).then(() => navigate("/admin/agents"))}
          >
            {agent.built_in
              ? "The built-in agent takes its place."
              : "Chats and schedules that use this agent stop working."}{" "}
            You can undo this in the history of the settings.
          </Confirm>
        )
      }
    >
      <Loaded from={loaded}>
        {(agent) => (
          <>
            <div class="sheet-line">
              <AgentTags agent={agent} />
            </div>
            <Problem text={missingInWords(agent)} />
            <Problem
              text={agent.problem && `It can do nothing until this is mended. ${agent.problem}`}
            />
            {agent.locked ? (
              <LockedText agent={agent} />
            ) : (
              <Editor agent={agent} onSaved={loaded.reload} />
            )}
          </>
        )}
      </Loaded>
    </Sheet>
  );
}
