import { usePoll } from "../../ui/usePoll";
import { useResource } from "../../ui/useResource";
import { count, dollars } from "../parts/format";
import { Loaded } from "../parts/Loaded";
import { Figures, Section } from "../parts/Sheet";
import { Checks } from "./Checks";
import { Machines } from "./Machines";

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
      {survey.data && <Machines nodes={survey.data.nodes} />}
    </>
  );
}
