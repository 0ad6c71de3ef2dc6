import { Secrets } from "./parts/Secrets";
import { Sheet } from "./parts/Sheet";
import { useList } from "./parts/useList";
import { Approvals } from "./tools/Approvals";
import { Servers } from "./tools/Servers";
import "./tools/tools.css";

export default function ToolsPage() {
  const servers = useList("/tool-servers");
  return (
    <Sheet title="Tools" hint="What Freehold can reach for you, and what it may do without asking.">
      <Servers servers={servers} />
      <Secrets
        path="/secrets"
        title="Your secrets"
        hint="Tokens that tool servers need from you."
        empty="You have stored no secrets, and no tool server asks for one."
        onChange={servers.reload}
      />
      <Approvals servers={servers.data} />
    </Sheet>
  );
}
