import { Link } from "../../router";
import type { SettingSection } from "../../types";
import { Loaded } from "../parts/Loaded";
import { Row } from "../parts/Rows";
import { Section, Tag } from "../parts/Sheet";
import { useList } from "../parts/useList";
import { useSearch } from "../parts/useSearch";
import { isTable } from "./schema";
import "./settings.css";

/** Every section that has a generated form, under its group's heading. */
export function SettingsOverview() {
  const sections = useList("/admin/settings");
  const { q, field } = useSearch("Search the settings", { kept: true });
  const words = q.toLowerCase().split(/\s+/).filter(Boolean);
  return (
    <Section
      title="Settings"
      hint="A change is tried first, takes effect at once, and can be rolled back."
      actions={
        <Link to="/admin/settings/history" class="button">
          History
        </Link>
      }
    >
      {field}
      <Loaded from={sections}>{(all) => <Groups sections={all} words={words} />}</Loaded>
      <p class="hint">
        To use Freehold as the model of Claude Code, Codex or Home Assistant, press Connect a
        program on <Link to="/account">your account page</Link>.
      </p>
    </Section>
  );
}

function matches(section: SettingSection, words: string[]): boolean {
  const { id, title, description, group, fields, entries } = section;
  const texts = [id, title, description, group, ...fields, ...entries.map(({ name }) => name)];
  return words.every((word) => texts.join(" ").toLowerCase().includes(word));
}

const isBroken = (section: SettingSection) => section.entries.some((entry) => entry.problem);

function Groups({ sections, words }: { sections: SettingSection[]; words: string[] }) {
  // A section that has a page of its own is listed only while it needs mending.
  const listed = sections.filter((one) => (one.group || isBroken(one)) && matches(one, words));
  const groupOf = (one: SettingSection) => (isBroken(one) ? "To mend" : (one.group ?? ""));
  const groups = [...new Set(listed.map(groupOf))].sort(
    (one, other) =>
      Number(other === "To mend") - Number(one === "To mend") || one.localeCompare(other),
  );
  if (!listed.length) {
    return (
      <p class="sheet-empty" role="status">
        No setting here matches. Some have a tab of their own above, and those of the machine itself
        are only in freehold.toml. Home Assistant and other services are under{" "}
        <Link to="/admin/tools">Tool servers</Link>. For other devices to reach Freehold, start it
        with <code>--host 0.0.0.0</code>.
      </p>
    );
  }
  return (
    <>
      {groups.map((group) => (
        <div key={group} class="setting-group">
          <h3>{group}</h3>
          <ul class="sheet-rows">
            {listed
              .filter((one) => groupOf(one) === group)
              .map((one) => (
                <SectionRow key={one.id} section={one} words={words} />
              ))}
          </ul>
        </div>
      ))}
    </>
  );
}

function SectionRow({ section, words }: { section: SettingSection; words: string[] }) {
  const found = [...section.fields, ...section.entries.map(({ name }) => name)].filter((text) =>
    words.some((word) => text.toLowerCase().includes(word)),
  );
  return (
    <Row
      title={<Link to={`/admin/settings/${section.id}`}>{section.title}</Link>}
      tags={<State section={section} />}
      facts={[section.description, found.length > 0 && `Has: ${found.join(", ")}`]}
    />
  );
}

function State({ section }: { section: SettingSection }) {
  const [first] = section.entries;
  if (!first) return null;
  if (isBroken(section)) return <Tag tone="bad">Not in force</Tag>;
  if (section.named) return <Tag tone="good">{section.entries.length} set up</Tag>;
  if (first.locked) return <Tag>Locked</Tag>;
  const isEmpty = isTable(first.value) && !Object.keys(first.value).length;
  return isEmpty ? null : <Tag tone="good">Changed</Tag>;
}
