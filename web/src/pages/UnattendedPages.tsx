import { Link } from "../router";
import { useGrant } from "../ui/account";
import { Alerts } from "./alerts/Alerts";
import { Inbox } from "./inbox/Inbox";
import { ItemPage } from "./inbox/ItemPage";
import { Outputs } from "./inbox/Outputs";
import "./inbox/inbox.css";
import { Sheet } from "./parts/Sheet";
import { NewSchedulePage, SchedulePage } from "./schedules/SchedulePage";
import { Schedules } from "./schedules/Schedules";

const TABS = {
  inbox: ["Inbox", "Work that runs while nobody watches, and what came of it.", Inbox],
  schedules: [
    "Schedules",
    "Work that starts by the clock. Its reports come to the inbox.",
    Schedules,
  ],
  alerts: [
    "Alerts",
    "An agent looks into each group of alerts, and reports a probable cause.",
    Alerts,
  ],
  outputs: ["Outputs", "Where reports and questions reach you, besides the inbox.", Outputs],
} as const;

export default function UnattendedPages({ section, id }: { section: string; id?: string }) {
  const schedules = useGrant("schedules");
  const alerts = useGrant("inbox");
  if (section === "inbox" && id) return <ItemPage key={id} id={id} />;
  if (section === "schedules" && id === "new") return <NewSchedulePage />;
  if (section === "schedules" && id) return <SchedulePage key={id} id={id} />;

  const [title, hint, Tab] = TABS[section as keyof typeof TABS];
  return (
    <Sheet title={title} hint={hint}>
      <nav class="sheet-tabs" aria-label="Unattended work">
        <Link to="/inbox">Inbox</Link>
        {schedules && <Link to="/schedules">Schedules</Link>}
        {alerts && <Link to="/alerts">Alerts</Link>}
        <Link to="/outputs">Outputs</Link>
      </nav>
      <Tab />
    </Sheet>
  );
}
