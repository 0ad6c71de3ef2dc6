import { Link } from "../../router";
import { useResource } from "../../ui/useResource";
import { Loaded } from "../parts/Loaded";
import { Sheet } from "../parts/Sheet";
import { History } from "./History";
import { Entries } from "./SettingEntries";

const BACK: [string, string] = ["/admin/settings", "Settings"];

/** The page of one section, or the history. */
export function SettingsPage({ name }: { name: string }) {
  if (name !== "history") return <SectionPage key={name} id={name} />;
  return (
    <Sheet
      title="History of the settings"
      hint="Who changed what, the newest first. Rolling back is itself a change, so it can be undone too."
      back={BACK}
    >
      <History />
    </Sheet>
  );
}

function SectionPage({ id }: { id: string }) {
  const section = useResource(`/admin/settings/${id}`);
  return (
    <Sheet
      title={section.data?.title ?? "Settings"}
      hint={section.data?.description}
      back={BACK}
      actions={
        <Link to="/admin/settings/history" class="button quiet">
          History
        </Link>
      }
    >
      <Loaded from={section}>
        {(form) => <Entries section={id} form={form} reload={section.reload} />}
      </Loaded>
    </Sheet>
  );
}
