import { useResource } from "../../../ui/useResource";
import { Loaded } from "../../parts/Loaded";
import { Section } from "../../parts/Sheet";
import { useList } from "../../parts/useList";
import { Entries, SettingEntries } from "../../settings/SettingEntries";
import { Paste } from "./Paste";
import { Resort } from "./Resort";
import "../../settings/settings.css";
import "./tools.css";

const RARER = ["openapi", "http", "packages"];

export function Tools() {
  const mcp = useResource("/admin/settings/mcp");
  const sections = useList("/admin/settings").data;
  const about = (id: string) => sections?.find((section) => section.id === id);
  const other = (id: string) => (
    <Section key={id} title={about(id)?.title ?? ""} hint={about(id)?.description}>
      <SettingEntries section={id} />
    </Section>
  );
  return (
    <>
      <Paste onAdded={mcp.reload} />
      <Loaded from={mcp}>
        {(form) => (
          <Section title={form.title} hint={form.description}>
            <Entries
              section="mcp"
              form={form}
              reload={mcp.reload}
              below={(entry) =>
                !entry.locked && !entry.problem && <Resort entry={entry} onSaved={mcp.reload} />
              }
            />
          </Section>
        )}
      </Loaded>
      {sections && ["services", ...RARER].map(other)}
    </>
  );
}
