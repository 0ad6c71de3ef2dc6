import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { remove } from "../../api";
import type { SettingEntry, SettingForm } from "../../types";
import { Confirm } from "../../ui/DialogButton";
import { Problem } from "../../ui/Problem";
import { useResource } from "../../ui/useResource";
import { Facts } from "../parts/Facts";
import { Loaded } from "../parts/Loaded";
import { Row } from "../parts/Rows";
import { Tag } from "../parts/Sheet";
import { EntryForm } from "./EntryForm";
import { factsOf } from "./facts";
import { expand } from "./schema";

const SUMMARY_FACTS = 3;
const SUMMARY_CHARACTERS = 60;
const LOCKED = "This is set in freehold.toml on Freehold's machine, and can be changed only there.";

interface Props {
  /** The section's key in freehold.toml, such as `webhooks`. */
  section: string;
  /** Called after an entry is saved or removed. */
  onChange?: () => void;
  /** Leaves out the Add button, for a page that adds entries in a way of its own. */
  noAdding?: boolean;
  /** More to show under an entry. */
  below?: (entry: SettingEntry) => ComponentChildren;
}

/** One section of the settings: its entries to add, edit and remove, or its one form. */
export function SettingEntries(props: Props) {
  const resource = useResource(`/admin/settings/${props.section}`);
  return (
    <Loaded from={resource}>
      {(form) => <Entries key={form.id} {...props} form={form} reload={resource.reload} />}
    </Loaded>
  );
}

type WithForm = Props & { form: SettingForm; reload: () => Promise<unknown> };

export function Entries(props: WithForm) {
  return props.form.named ? <NamedEntries {...props} /> : <OnlyEntry {...props} />;
}

const notInForce = ({ problem }: SettingEntry) => problem && `This is not in force. ${problem}`;

function removeEntry({ form, reload, onChange }: WithForm, { name, version }: SettingEntry) {
  const query = new URLSearchParams({ name, base: `${version}` });
  return remove(`/admin/settings/${form.id}?${query}`).then(onChange).finally(reload);
}

function EntryFacts({ form, entry }: { form: SettingForm; entry: SettingEntry }) {
  const facts = factsOf(expand(form.entry_schema), entry.value ?? entry.outline);
  return (
    <Facts values={Object.fromEntries(facts.map((one) => [one.title || "Value", one.text]))} />
  );
}

function OnlyEntry(props: WithForm) {
  const { form, reload, onChange } = props;
  const [entry] = form.entries;
  // Each save starts a new form, in which the secrets that were typed show as stored.
  const [saves, setSaves] = useState({ count: 0, said: "" });
  const said = useRef<HTMLParagraphElement>(null);
  useLayoutEffect(() => {
    if (saves.count) said.current?.focus();
  }, [saves.count]);
  const say = (text: string) => setSaves({ count: saves.count + 1, said: text });
  if (entry?.locked) {
    return (
      <div class="form">
        <p>
          <Tag>Locked</Tag> {LOCKED}
        </p>
        <EntryFacts form={form} entry={entry} />
      </div>
    );
  }
  return (
    <div class="form" onInput={() => setSaves({ ...saves, said: "" })}>
      <Problem text={entry && notInForce(entry)} />
      <EntryForm
        key={saves.count}
        section={form}
        name=""
        reload={reload}
        onSaved={() => {
          say("Saved. It is in force now.");
          onChange?.();
        }}
      />
      <div class="setting-footer">
        <p ref={said} role="status" tabIndex={-1}>
          {saves.said}
        </p>
        {entry && (
          <Confirm
            label="Reset"
            subject={form.title}
            title={`Reset ${form.title}?`}
            onConfirm={() =>
              removeEntry(props, entry).then(() => say("The defaults are in force."))
            }
          >
            Everything here goes back to its default. You can roll that back in the history.
          </Confirm>
        )}
      </div>
    </div>
  );
}

function NamedEntries(props: WithForm) {
  const { form, reload, onChange } = props;
  // The names of the entries whose forms are open. A new entry has none yet.
  const [open, setOpen] = useState<(string | undefined)[]>([]);
  const [said, setSaid] = useState("");
  const status = useRef<HTMLParagraphElement>(null);
  const say = (text: string) => {
    setSaid(text);
    status.current?.focus({ preventScroll: !text });
  };
  const begin = (name: string | undefined) => {
    setOpen([...open, name]);
    setSaid("");
  };
  const close = (name: string | undefined, text = "") => {
    setOpen((names) => names.filter((other) => other !== name));
    say(text);
  };
  const editor = (name?: string) => (
    <Editor title={name === undefined ? `Add to ${form.title}` : `Edit ${name}`}>
      <EntryForm
        section={form}
        name={name}
        reload={reload}
        onSaved={(saved) => {
          close(name, `${saved} is saved, and in force now.`);
          onChange?.();
        }}
        onCancel={() => close(name)}
      />
    </Editor>
  );
  const schema = expand(form.entry_schema);
  // An entry that somebody else removes while it is being edited keeps its row, and its form.
  const gone = open.flatMap((name) =>
    name === undefined || form.entries.some((entry) => entry.name === name)
      ? []
      : {
          name,
          value: null,
          outline: null,
          version: 0,
          locked: false,
          problem: "It has been removed.",
        },
  );
  const rows = [...form.entries, ...gone].map((entry) => {
    const { name, locked } = entry;
    const summary = factsOf(schema, entry.value ?? entry.outline)
      .filter(({ text, isSecret }) => !isSecret && text.length <= SUMMARY_CHARACTERS)
      .slice(0, SUMMARY_FACTS);
    return (
      <Row
        key={name}
        title={name}
        tags={locked ? <Tag>Locked</Tag> : entry.problem && <Tag tone="bad">Not in force</Tag>}
        facts={summary.map(({ title, text }) => (title ? `${title}: ${text}` : text))}
        below={
          <>
            {entry.problem && <p class="field-problem">{entry.problem}</p>}
            {locked && (
              <details class="setting-advanced">
                <summary>Set in freehold.toml</summary>
                <div class="form">
                  <p class="hint">{LOCKED}</p>
                  <EntryFacts form={form} entry={entry} />
                </div>
              </details>
            )}
            {props.below?.(entry)}
            {open.includes(name) && editor(name)}
          </>
        }
      >
        {!locked && !open.includes(name) && (
          <>
            <button
              type="button"
              class="quiet"
              aria-label={`Edit ${name}`}
              onClick={() => begin(name)}
            >
              Edit
            </button>
            <Confirm
              label="Remove"
              subject={name}
              title={`Remove ${name}?`}
              onConfirm={() => removeEntry(props, entry).then(() => say(`${name} is removed.`))}
            >
              It stops working at once. You can roll that back in the history of the settings.
            </Confirm>
          </>
        )}
      </Row>
    );
  });
  const isAdding = open.includes(undefined);
  return (
    <div class="form">
      {rows.length > 0 && <ul class="sheet-rows">{rows}</ul>}
      {!rows.length && !isAdding && <p class="sheet-empty">There are none yet.</p>}
      {isAdding && editor()}
      <div class="setting-footer">
        {!props.noAdding && !isAdding && (
          <button
            type="button"
            class="primary"
            aria-label={`Add to ${form.title}`}
            onClick={() => begin(undefined)}
          >
            Add
          </button>
        )}
        <p ref={status} role="status" tabIndex={-1}>
          {said}
        </p>
      </div>
    </div>
  );
}

/** It lies in the page and not in a dialog, which a stray click or key would close. */
function Editor({ title, children }: { title: string; children: ComponentChildren }) {
  const box = useRef<HTMLElement>(null);
  useLayoutEffect(() => box.current?.querySelector<HTMLElement>("input, select")?.focus(), []);
  return (
    <section ref={box} class="setting-editor" aria-label={title}>
      {children}
    </section>
  );
}
