import { useEffect } from "preact/hooks";
import { remove } from "../../api";
import { Arguments, visible } from "../../chat/Arguments";
import { Link } from "../../router";
import type { StandingApproval, ToolServer } from "../../types";
import { Problem } from "../../ui/Problem";
import { useAction } from "../../ui/useAction";
import { day } from "../parts/format";
import { Row, Rows } from "../parts/Rows";
import { Section, Tag } from "../parts/Sheet";
import { useList } from "../parts/useList";

export function Approvals({ servers }: { servers?: ToolServer[] }) {
  const approvals = useList("/approvals");
  // Asking a server for its tools is what finds that one has changed.
  useEffect(() => void (servers && approvals.reload()), [servers, approvals.reload]);
  return (
    <Section title="Standing approvals" hint="Calls that you told Freehold not to ask about again.">
      <Rows
        list={approvals}
        empty="None yet. To make one, choose “Don't ask again” on an approval."
      >
        {(approval) => (
          <Approval key={approval.id} approval={approval} onChange={approvals.reload} />
        )}
      </Rows>
    </Section>
  );
}

function Scope({ scope, scope_id }: StandingApproval) {
  if (scope === "always") return <>Always</>;
  if (scope === "schedule")
    return (
      <>
        For <Link to={`/schedules/${scope_id}`}>one schedule</Link>
      </>
    );
  return (
    <>
      In <Link to={`/chats/${scope_id}`}>one chat</Link>
    </>
  );
}

function Approval(props: { approval: StandingApproval; onChange: () => Promise<void> }) {
  const { approval } = props;
  const tool = visible(approval.tool);
  const revoke = useAction(() => remove(`/approvals/${approval.id}`).then(props.onChange));
  const pinned = Object.keys(approval.pins).length > 0;
  return (
    <Row
      title={tool}
      tags={approval.void && <Tag tone="bad">Void: the tool changed</Tag>}
      facts={[
        <Scope key="scope" {...approval} />,
        `since ${day(approval.created_at)}`,
        pinned ? "only with these arguments:" : "with any arguments",
      ]}
      below={
        <>
          <Arguments values={approval.pins} />
          <Problem text={revoke.error} />
        </>
      }
    >
      <button
        type="button"
        class="quiet"
        aria-label={`Revoke ${tool}`}
        disabled={revoke.busy}
        onClick={() => revoke.run()}
      >
        Revoke
      </button>
    </Row>
  );
}
