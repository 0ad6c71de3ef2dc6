import { Link } from "../../router";
import { hasInbox, useAccount } from "../../ui/account";
import { Icon, type IconName } from "../../ui/Icon";
import { useLists } from "./lists";

type Page = { items: unknown[]; next: string | null };

export function PageLink(props: {
  to: string;
  icon: IconName;
  label: string;
  /** What waits there for the person. */
  waiting?: Page;
}) {
  const { waiting } = props;
  return (
    <Link to={props.to} class="side-link">
      <Icon name={props.icon} />
      <span class="clipped">{props.label}</span>
      {waiting && waiting.items.length > 0 && (
        <span class="badge">
          {waiting.items.length}
          {waiting.next && "+"}
        </span>
      )}
    </Link>
  );
}

function InboxLink() {
  const { unread = 0, failed = 0, paused = 0 } = useLists().inbox.data ?? {};
  const count = unread + failed + paused;
  return (
    <Link to="/inbox" class="side-link">
      <Icon name="inbox" />
      <span class="clipped">Inbox</span>
      {count > 0 && <span class={count > unread ? "badge destructive" : "badge"}>{count}</span>}
    </Link>
  );
}

/** The pages that a person's grants open. */
export function PageLinks() {
  const { grants } = useAccount();
  const { proposedMemories, proposedSkills } = useLists();
  const place = (name: IconName, label: string, waiting?: Page) =>
    grants.includes(name) && (
      <PageLink to={`/${name}`} icon={name} label={label} waiting={waiting} />
    );
  return (
    <div class="places">
      {hasInbox(grants) && <InboxLink />}
      {place("tasks", "Tasks")}
      {place("library", "Library")}
      {place("knowledge", "Knowledge")}
      {place("memory", "Memory", proposedMemories.data)}
      {place("skills", "Skills", proposedSkills.data)}
      {grants.includes("browser") && place("browser", "Browser")}
      <PageLink to="/tools" icon="tools" label="Tools" />
      <PageLink to="/models" icon="models" label="Models" />
    </div>
  );
}
