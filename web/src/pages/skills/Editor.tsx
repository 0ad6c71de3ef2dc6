import { useState } from "preact/hooks";
import { ApiError, get, post } from "../../api";
import { Form, type Values } from "../../ui/Form";
import { Prose } from "../../ui/fields";
import { ClassChoice } from "../parts/DataClass";
import "./skills.css";
import type { Skill, Version } from "./types";

const TEMPLATE = `---
name: my-skill
description: What it does, and when to use it.
---

1. The first step.
`;

const nameIn = (text: string) => /^name:\s*["']?([a-z0-9-]+)/m.exec(text)?.[1];

export function Editor(props: {
  skill?: Skill;
  onSaved: (version: Version) => unknown;
  onCancel: () => void;
}) {
  // As it was when the editing began, however often the page has been loaded since.
  const [skill] = useState(props.skill);
  const [rival, setRival] = useState<Version | null>();

  const save = async (values: Values) => {
    const text = values.text("text");
    const name = nameIn(text);
    // After a refusal there is a rival version, or null if the skill was deleted meanwhile.
    const seen = rival === undefined ? skill?.version : rival;
    const base = seen?.name === name ? seen?.id : undefined;
    const data_class = values.text("data_class");
    try {
      await props.onSaved(await post<Version>("/skills", { text, base, data_class }));
    } catch (error) {
      if (!(error instanceof ApiError) || error.status !== 409) throw error;
      const { version } = await get<Skill>(`/skills/${name}`).catch(() => ({ version: null }));
      setRival(version);
      const what = base ? `${name} has changed since you began.` : `You already have ${name}.`;
      throw new Error(`Not saved: ${what} Your text is still here. Save again to replace it.`);
    }
  };
  const lowest = skill?.version?.data_class;
  return (
    <div class="skill-editor">
      <Form action="Save" onSubmit={save} onCancel={props.onCancel}>
        <Prose
          label="SKILL.md"
          name="text"
          hint="Agents see the description, and load the steps when it fits. Another name makes another skill."
          initial={skill?.text ?? TEMPLATE}
          rows={16}
          required
        />
        <div class="sheet-pair">
          <ClassChoice initial={lowest} lowest={lowest} />
        </div>
        {rival && (
          <details open>
            <summary>What it says now, in version {rival.number}</summary>
            <pre class="sheet-text">{rival.text}</pre>
          </details>
        )}
      </Form>
    </div>
  );
}
