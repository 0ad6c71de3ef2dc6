import { useEffect, useRef, useState } from "preact/hooks";
import { get, post } from "../../api";
import type { SettingChange, SettingForm } from "../../types";
import { Confirm } from "../../ui/DialogButton";
import { moment } from "../parts/format";
import { Row, Rows } from "../parts/Rows";
import { useList } from "../parts/useList";
import { factsOf } from "./facts";
import { expand, same } from "./schema";

type Changed = SettingChange["entries"][number];
type Sections = Record<string, SettingForm | undefined>;

/** The titles of these sections and their fields. Until one has come, its keys stand in for them. */
function useSections(ids: string[]): Sections {
  const [sections, setSections] = useState<Sections>({});
  const asked = useRef(new Set<string>());
  useEffect(() => {
    for (const id of ids) {
      if (asked.current.has(id)) continue;
      asked.current.add(id);
      get(`/admin/settings/${id}`).then(
        (form) => setSections((known) => ({ ...known, [id]: form })),
        () => {},
      );
    }
  });
  return sections;
}

function describe({ section, name, before, after }: Changed, sections: Sections): string {
  const title = sections[section]?.title ?? section;
  if (!name) return after === null ? `Reset ${title}` : `Changed ${title}`;
  if (before === null) return `Added ${name} to ${title}`;
  return after === null ? `Removed ${name} from ${title}` : `Changed ${name} in ${title}`;
}

export function History() {
  const changes = useList("/admin/setting-changes?limit=20");
  const entries = changes.data?.flatMap((change) => change.entries) ?? [];
  const sections = useSections(entries.map(({ section }) => section));
  const [said, setSaid] = useState("");
  const status = useRef<HTMLParagraphElement>(null);
  useEffect(() => {
    if (said) status.current?.focus();
  }, [said]);
  const rollBack = async ({ version }: SettingChange) => {
    await post(`/admin/setting-changes/${version}/roll-back`);
    await changes.reload();
    setSaid(`Change ${version} is rolled back.`);
  };
  return (
    <>
      <div class="setting-footer">
        <p ref={status} role="status" tabIndex={-1}>
          {said}
        </p>
      </div>
      <Rows list={changes} empty="Nothing has been changed on the page yet.">
        {(change) => {
          const [first, ...more] = change.entries.map((entry) => describe(entry, sections));
          const differences = (isUndoing: boolean) =>
            change.entries.map((entry) => (
              <Differences
                key={`${entry.section}.${entry.name}`}
                entry={isUndoing ? { ...entry, before: entry.after, after: entry.before } : entry}
                section={sections[entry.section]}
                caption={more.length ? describe(entry, sections) : undefined}
              />
            ));
          return (
            <Row
              key={change.version}
              title={more.length ? `${first}, and ${more.length} more` : first}
              facts={[`Change ${change.version}`, change.author, moment(change.at)]}
              below={
                <>
                  {differences(false)}
                  {change.why_not && <p class="hint">{change.why_not}</p>}
                </>
              }
            >
              {change.can_roll_back && (
                <Confirm
                  label="Roll back"
                  subject={`change ${change.version}`}
                  title={`Roll back change ${change.version}?`}
                  details={differences(true)}
                  onConfirm={() => rollBack(change)}
                >
                  The earlier settings are tried first, and take effect at once if they still work.
                </Confirm>
              )}
            </Row>
          );
        }}
      </Rows>
    </>
  );
}

/** The fields that differ, before and after. */
function Differences(props: { entry: Changed; section?: SettingForm; caption?: string }) {
  const schema = expand(props.section?.entry_schema ?? {});
  const byTitle = (value: unknown) =>
    new Map(factsOf(schema, value).map((one) => [one.title, one]));
  const [before, after] = [byTitle(props.entry.before), byTitle(props.entry.after)];
  const titles = [...new Set([...before.keys(), ...after.keys()])].filter(
    (title) => !same(before.get(title)?.value, after.get(title)?.value),
  );
  if (!titles.length) return null;
  const cell = (text?: string) => (
    <td>{text === undefined ? <span class="hint">Not set</span> : <LongText text={text} />}</td>
  );
  return (
    <table class="setting-differences">
      {props.caption && <caption>{props.caption}</caption>}
      <thead>
        <tr>
          <th scope="col">Setting</th>
          <th scope="col">Before</th>
          <th scope="col">After</th>
        </tr>
      </thead>
      <tbody>
        {titles.map((title) => {
          const [was, is] = [before.get(title), after.get(title)];
          return (
            <tr key={title}>
              <th scope="row">{title || "Value"}</th>
              {cell(was?.text)}
              {cell(is?.isSecret && was?.isSecret ? "Another secret" : is?.text)}
            </tr>
          );
        })}
      </tbody>
    </table>
  );
}

const SHORT_CHARACTERS = 200;

function LongText({ text }: { text: string }) {
  if (text.length <= SHORT_CHARACTERS) return <>{text}</>;
  return (
    <details>
      <summary>{text.slice(0, 60)}…</summary>
      {text}
    </details>
  );
}
