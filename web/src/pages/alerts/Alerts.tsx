import { useState } from "preact/hooks";
import { Link, useQuery } from "../../router";
import type { Investigation } from "../../types";
import { useResource } from "../../ui/useResource";
import { useLive } from "../inbox/useLive";
import { count, moment, plural } from "../parts/format";
import { Loaded } from "../parts/Loaded";
import { Row, Rows } from "../parts/Rows";
import { Tag, type Tone } from "../parts/Sheet";
import { Snippet } from "../parts/Snippet";
import { useList } from "../parts/useList";
import { AlertRows } from "./AlertRows";

const STATES: Record<Investigation["state"], [words: string, tone?: Tone]> = {
  gathering: ["Gathering alerts", "wary"],
  open: ["Firing", "bad"],
  resolved: ["Resolved, not yet reported", "good"],
  closed: ["Resolved", "good"],
};

const RECEIVER = `receivers:
  - name: freehold
    webhook_configs:
      - url: ${location.origin}/hooks/alertmanager
        send_resolved: true
        http_config:
          authorization:
            credentials: YOUR_KEY`;

function InvestigationRow({ of, unfolded = false }: { of: Investigation; unfolded?: boolean }) {
  const [open, setOpen] = useState(unfolded);
  const [words, tone] = STATES[of.state];
  return (
    <Row
      title={of.item_id ? <Link to={`/inbox/${of.item_id}`}>{of.title}</Link> : of.title}
      tags={
        <>
          <Tag tone={tone}>{words}</Tag>
          {of.storm && <Tag tone="wary">Storm</Tag>}
        </>
      }
      facts={[
        of.agent,
        moment(of.created_at),
        `${count(of.firing)} of ${count(of.alerts)} firing`,
        of.repeats > 0 && plural(of.repeats, "repeat"),
        of.only_counted > 0 && `${count(of.only_counted)} not examined one by one`,
        of.truncated > 0 && `Alertmanager left out ${count(of.truncated)} more`,
        of.state === "gathering" && `the agent starts at ${moment(of.starts_at)}`,
        of.state === "closed" && !of.item_id && "over before the agent started",
      ]}
      below={
        <details
          class="inbox-more"
          open={open}
          onToggle={(event) => setOpen(event.currentTarget.open)}
        >
          <summary>{plural(of.alerts, "alert")}</summary>
          {open && <AlertRows investigation={of.id} />}
        </details>
      }
    />
  );
}

function One({ id }: { id: string }) {
  const loaded = useLive(useResource(`/investigations/${encodeURIComponent(id)}`));
  return (
    <>
      <Loaded from={loaded}>
        {(investigation) => (
          <ul class="sheet-rows">
            <InvestigationRow of={investigation} unfolded />
          </ul>
        )}
      </Loaded>
      <p>
        <Link to="/alerts">See all investigations</Link>
      </p>
    </>
  );
}

function All() {
  const investigations = useLive(useList("/investigations?limit=20"));
  if (investigations.data?.length === 0)
    return (
      <Snippet title="No alerts have arrived" text={RECEIVER}>
        Make <Link to="/account">a key</Link> with the scope <code>alerts</code>. Then add this
        receiver to Alertmanager's configuration, and route alerts to it. Alerts stop arriving when
        the key expires.
      </Snippet>
    );
  return (
    <Rows list={investigations} empty="">
      {(investigation) => <InvestigationRow key={investigation.id} of={investigation} />}
    </Rows>
  );
}

export function Alerts() {
  const id = useQuery("investigation");
  return id ? <One key={id} id={id} /> : <All />;
}
