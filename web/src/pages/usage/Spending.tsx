import type { UsageReport } from "../../types";
import { dollars, plural } from "../parts/format";
import { Figures } from "../parts/Sheet";

function capsInWords({ caps }: UsageReport, own: boolean) {
  const { person_dollars: money, person_tokens: tokens } = caps;
  const quotas = [money !== null && dollars(money), tokens !== null && plural(tokens, "token")];
  const quota = quotas.filter(Boolean).join(" and ");
  return [
    `Cloud models are capped at ${dollars(caps.task_dollars)} a task, ${dollars(caps.agent_dollars)} an agent a day, and ${dollars(caps.day_dollars)} a day for everyone together.`,
    quota && `${own ? "Your quota" : "A person's usual quota"} is ${quota} a day.`,
  ].join(" ");
}

/** Today against the daily cap, and the month. */
export function Spending({ report, own }: { report: UsageReport; own: boolean }) {
  const { today_dollars: today, caps } = report;
  const quota = own ? (caps.person_dollars ?? Infinity) : Infinity;
  const cap = Math.min(quota, caps.day_dollars);
  const name = cap === quota ? "your daily quota" : "everyone's daily cap";
  return (
    <>
      <Figures
        values={{
          Today: dollars(today),
          "This month": dollars(report.month_dollars),
          Projected: dollars(report.projected_dollars),
        }}
      />
      <label class="usage-cap">
        {dollars(today)} of {name} of {dollars(cap)}
        <progress value={cap ? today : 1} max={cap || 1} />
      </label>
      <p class="hint">
        {capsInWords(report, own)} The projection is for the whole month, at its daily mean so far.
      </p>
    </>
  );
}
