import type { ClusterNode } from "../../types";
import { usePoll } from "../../ui/usePoll";
import { useResource } from "../../ui/useResource";
import { count, dollars, duration, moment } from "../parts/format";
import { Loaded } from "../parts/Loaded";
import { Row } from "../parts/Rows";
import { Figures, Section, Tag } from "../parts/Sheet";
import { Checks } from "./Checks";

/** Each says every second that it is alive. */
const SILENT_MS = 5000;

function Process({ id, role, machine, version, started_at, silent_ms, draining }: ClusterNode) {
  return (
    <Row
      title={`${role} on ${machine}`}
      tags={
        silent_ms > SILENT_MS ? (
          <Tag tone="bad">Silent for {duration(silent_ms)}</Tag>
        ) : (
          draining && <Tag tone="wary">Stopping</Tag>
        )
      }
      facts={[`Version ${version}`, `since ${moment(new Date(started_at).toISOString())}`, id]}
    />
  );
}

export function Status() {
  const survey = useResource("/admin/status");
  usePoll(survey.reload, { everyMs: 5000 });
  return (
    <>
      <Section title="Now" hint="For everyone, on every machine.">
        <Loaded from={survey}>
          {({ runs, outbox, ...now }) => (
            <Figures
              values={{
                "Runs at work": count(runs.running ?? 0),
                "Runs queued": count(runs.queued ?? 0),
                "Runs waiting to go on": count(now.deferred),
                "Decisions waiting": count(now.decisions),
                "Messages to send": count((outbox.pending ?? 0) + (outbox.sending ?? 0)),
                "Messages that failed": count((outbox.failed ?? 0) + (outbox.uncertain ?? 0)),
                "Dead letters": count(now.dead_letters),
                "Spent today": now.dollars_today ? dollars(now.dollars_today) : "$0",
              }}
            />
          )}
        </Loaded>
      </Section>
      <Checks />
      {survey.data && (
        <Section title="Processes">
          <ul class="sheet-rows">
            {survey.data.nodes.map((node) => (
              <Process key={node.id} {...node} />
            ))}
          </ul>
        </Section>
      )}
    </>
  );
}
