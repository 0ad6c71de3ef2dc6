import type { ReportKind, Usefulness } from "../../types";
import { useResource } from "../../ui/useResource";
import { useLive } from "../inbox/useLive";
import { RATINGS } from "../inbox/words";
import { count, share } from "../parts/format";
import { Loaded } from "../parts/Loaded";
import { Legend, StackedBars } from "../parts/Plot";
import { Figures, Section } from "../parts/Sheet";

const KINDS: Record<ReportKind, string> = {
  ...RATINGS,
  failed: "Failed",
  unrated: "Not rated",
  silent: "Nothing to say",
};

const RULE =
  "It pauses itself when five reports are marked as noise in 7 days, or when at least five are rated in 14 days and under 30% of them were useful or acted on. Unrated reports pause nothing.";

function Bars({ days }: Pick<Usefulness, "days">) {
  const series = (Object.keys(KINDS) as ReportKind[]).map((kind) => ({
    name: KINDS[kind],
    days: Object.fromEntries(days.map((one) => [one.day, one[kind]])),
    total: days.reduce((sum, one) => sum + one[kind], 0),
  }));
  if (!series.some(({ total }) => total)) return null;
  return (
    <div class="sheet-part schedule-plot">
      <StackedBars
        title="Runs per day"
        numbers="The legend has the totals."
        days={days.map(({ day }) => day)}
        series={series}
        measure={(runs) => runs}
        format={(runs) => (Number.isInteger(runs) ? count(runs) : "")}
      />
      <Legend names={series.map(({ name, total }) => `${name}: ${count(total)}`)} />
    </div>
  );
}

export function UsefulnessPlot({ id }: { id: string }) {
  const loaded = useLive(useResource(`/schedules/${id}/usefulness`));
  return (
    <Section title="Usefulness" hint={RULE}>
      <Loaded from={loaded}>
        {({ days, ratings, share: good, recent_noise }) => (
          <>
            <Figures
              values={{
                "Rated in 14 days": count(ratings),
                "Useful or acted on": good === null ? "No ratings" : share(good, 1),
                "Noise in 7 days": `${recent_noise} of 5`,
              }}
            />
            <Bars days={days} />
          </>
        )}
      </Loaded>
    </Section>
  );
}
