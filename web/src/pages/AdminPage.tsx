import { Link } from "../router";
import { AgentPage } from "./admin/AgentPage";
import { Agents } from "./admin/Agents";
import { Backups } from "./admin/Backups";
import { Groups } from "./admin/Groups";
import { Languages } from "./admin/Languages";
import { Models } from "./admin/Models";
import { People } from "./admin/People";
import { Policy } from "./admin/Policy";
import { Research } from "./admin/Research";
import { Status } from "./admin/Status";
import { Storage } from "./admin/Storage";
import { Tools } from "./admin/tools/Tools";
import { Secrets } from "./parts/Secrets";
import { Sheet } from "./parts/Sheet";
import { SettingsOverview } from "./settings/Overview";
import { SettingsPage } from "./settings/SettingsPage";

export default function AdminPage({ section, name }: { section?: string; name?: string }) {
  if (section === "agents" && name) return <AgentPage key={name} name={name} />;
  if (section === "settings" && name) return <SettingsPage name={name} />;
  return (
    <Sheet
      title="Admin"
      hint="Who can use this Freehold, and for what. Their chats stay their own."
    >
      <nav class="sheet-tabs" aria-label="Admin sections">
        <Link to={section === "people" ? "/admin/people" : "/admin"}>People</Link>
        <Link to="/admin/groups">Groups</Link>
        <Link to="/admin/models">Models</Link>
        <Link to="/admin/agents">Agents</Link>
        <Link to="/admin/tools">Tool servers</Link>
        <Link to="/admin/research">Research</Link>
        <Link to="/admin/languages">Languages</Link>
        <Link to="/admin/policy">Policy</Link>
        <Link to="/admin/settings">Settings</Link>
        <Link to="/admin/secrets">Secrets</Link>
        <Link to="/admin/storage">Storage</Link>
        <Link to="/admin/backups">Backups</Link>
        <Link to="/admin/status">Status</Link>
      </nav>
      <Chosen section={section || "people"} />
    </Sheet>
  );
}

function Chosen({ section }: { section: string }) {
  if (section === "people") return <People />;
  if (section === "groups") return <Groups />;
  if (section === "models") return <Models />;
  if (section === "agents") return <Agents />;
  if (section === "tools") return <Tools />;
  if (section === "research") return <Research />;
  if (section === "languages") return <Languages />;
  if (section === "policy") return <Policy />;
  if (section === "settings") return <SettingsOverview />;
  if (section === "storage") return <Storage />;
  if (section === "backups") return <Backups />;
  if (section === "status") return <Status />;
  if (section === "secrets")
    return (
      <Secrets
        path="/admin/secrets"
        title="Secrets"
        hint={'The installation\'s own, which freehold.toml names as { stored = "NAME" }.'}
        empty="No secrets are stored, and no tool server asks for one."
      />
    );
  return <p class="sheet-empty">There is no such section.</p>;
}
