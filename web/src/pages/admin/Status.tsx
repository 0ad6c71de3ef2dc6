import { usePoll } from "../../ui/usePoll";
import { useResource } from "../../ui/useResource";
import { count, dollars, duration } from "../parts/format";
import { Loaded } from "../parts/Loaded";
import { Figures, Section } from "../parts/Sheet";
import { Checks } from "./Checks";

interface Survey {
  runs: Record<"queued" | "running" | "waiting", number>;
  queued_seconds: number;
  decisions: number;
  outbox: Record<"pending" | "sending" | "failed" | "uncertain", number>;
  dead_letters: number;
  dollars_today: number;
}

export function Status() {
  const survey = useResource<Survey>("/admin/status");
  usePoll(survey.reload, { everyMs: 5000 });
  return (
    <>
      <Section title="Now" hint="For everyone, on every machine.">
        <Loaded from={survey}>
          {({ runs, outbox, ...now }) => (
            <Figures
              values={{
                "Runs at work": count(runs.running),
                "Runs queued": count(runs.queued),
                "Longest in the queue": now.queued_seconds
                  ? duration(now.queued_seconds * 1000)
                  : "none",
                "Decisions waiting": count(now.decisions),
                "Messages to send": count(outbox.pending + outbox.sending),
                "Messages that failed": count(outbox.failed + outbox.uncertain),
                "Dead letters": count(now.dead_letters),
                "Spent today": now.dollars_today ? dollars(now.dollars_today) : "$0",
              }}
            />
          )}
        </Loaded>
      </Section>
      <Checks />
    </>
  );
}
