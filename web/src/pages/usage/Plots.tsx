import type { UsageReport } from "../../types";
import { dollars, share } from "../parts/format";
import { Legend, StackedBars } from "../parts/Plot";
import { ShareLines } from "./ShareLines";
import { daysOf, nameOf, seriesOf, tokensOf } from "./series";

const compact = (value: number) =>
  value.toLocaleString(undefined, { notation: "compact", maximumSignificantDigits: 3 });

export function Plots({ report }: { report: UsageReport }) {
  const { total } = report;
  const series = seriesOf(report).map((one) => ({ ...one, name: nameOf(one) }));
  const shown = { days: daysOf(report), series, numbers: "The tables below have the numbers." };
  return (
    <>
      <Legend names={series.map(({ name }) => name)} />
      <StackedBars {...shown} title="Tokens per day" measure={tokensOf} format={compact} />
      <ShareLines
        {...shown}
        title="Cached share of the prompts per day"
        summary={`Over the period it was ${share(total.cached_tokens, total.prompt_tokens)}.`}
        measure={(used) => Math.min(1, used.cached_tokens / used.prompt_tokens)}
        format={(value) => share(value, 1)}
      />
      {total.dollars > 0 ? (
        <StackedBars
          {...shown}
          title="Cost per day"
          measure={(used) => used.dollars}
          format={dollars}
        />
      ) : (
        <p class="hint">Nothing was spent in this period.</p>
      )}
    </>
  );
}
