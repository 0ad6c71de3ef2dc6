import { useState } from "preact/hooks";
import { get, post } from "../../api";
import type { Skill, Version } from "../../types";
import { Form, type Values } from "../../ui/Form";
import { Prose } from "../../ui/fields";
import { ClassChoice } from "../parts/DataClass";
import "./skills.css";

const TEMPLATE = `---
name: my-skill
description: What it does, and when to use it.
---

1. The first step.
`;

const nameIn = (text: string) => /^name:\s*["']?([a-z0-9-]+)/m.exec(text)?.[1];

/** The present version of the skill that had this one, or null if that skill was deleted. */
async function successorOf(version: Version) {
  const { items } = await get(`/skills?version=${version.id}`);
  return items[0]?.version ?? null;
}

async function skillNamed(name?: string) {
  const { items } = await get("/skills");
  return items.find((skill) => skill.name === name);
}

export function Editor(props: {
  skill?: Skill;
  onSaved: (version: Version) => unknown;
  onCancel: () => void;
}) {
  // As it was when the editing began, however often the page has been loaded since.
  const [skill] = useState(props.skill);
  const own = skill?.version;
  // The latest version of this skill that the person has seen. None if the skill is new.
  const [seen, setSeen] = useState(own);
  // The other skill of the same name about which they have been asked, by its version or name.
  const [askedAbout, setAskedAbout] = useState<string>();
  const [rival, setRival] = useState<Version | null>();

  const ask = (version: Version | null, what: string, then: string) => {
    setRival(version);
    return new Error(`Not saved: ${what} Your text is still here. Save again to ${then}.`);
  };

  /** Returns the version to edit. Throws if the skill has changed since the person saw it. */
  const baseOfEdit = async (last: Version, name?: string) => {
    const now = await successorOf(last);
    if (now?.id === last.id) return last;
    setSeen(now);
    if (!now) throw ask(null, `${last.name} was deleted.`, "make it anew, without its files");
    if (now.name === last.name)
      throw ask(now, `${now.name} has changed since you began.`, "replace it");
    throw ask(now, `${last.name} is now named ${now.name}.`, `replace it and name it ${name}`);
  };

  /** Returns the version that a new skill replaces. Throws the first time that its name is taken. */
  const baseOfNew = async (name?: string) => {
    const taken = await skillNamed(name);
    const about = taken?.version?.id ?? taken?.name;
    if (!taken || about === askedAbout || about === skill?.name) return taken?.version;
    setAskedAbout(about);
    throw taken.version
      ? ask(taken.version, `You already have ${name}.`, "replace it, or change the name")
      : ask(null, `A shared skill is named ${name}.`, "use yours instead, or change the name");
  };

  const save = async (values: Values) => {
    const text = values.text("text");
    const base = await (seen ? baseOfEdit(seen, nameIn(text)) : baseOfNew(nameIn(text)));
    const copy_of = own ? undefined : skill?.name;
    const data_class = values.text("data_class");
    await props.onSaved(await post("/skills", { text, base: base?.id, copy_of, data_class }));
  };
  const lowest = own?.data_class;
  return (
    <div class="skill-editor">
      <Form action="Save" onSubmit={save} onCancel={props.onCancel}>
        <Prose
          label="SKILL.md"
          name="text"
          hint={`Agents see the description, and load the steps when it fits.${own ? " Change the name to rename the skill." : ""}`}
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
