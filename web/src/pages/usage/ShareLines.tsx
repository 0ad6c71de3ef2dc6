import type { Amounts } from "../../types";
import { Frame, type Props, percent, type Series, shortDay } from "../parts/Plot";

/** For shares of one. A day without use has no share, and leaves a gap in its line. */
export function ShareLines(props: Props<Amounts> & { summary: string }) {
  const { days, series, measure, format } = props;
  const pointOf = (one: Series<Amounts>, at: number) => {
    const amounts = one.days[days[at] ?? ""];
    if (!amounts?.prompt_tokens) return null;
    const value = measure(amounts);
    return { value, x: percent((at + 0.5) / days.length), y: percent(1 - value) };
  };
  return (
    <Frame {...props} top={1}>
      {series.map((one, rank) => (
        <g key={one.name} data-series={rank}>
          {days.map((day, at) => {
            const [before, here] = [pointOf(one, at - 1), pointOf(one, at)];
            return (
              here && (
                <g key={day}>
                  {before && <line x1={before.x} y1={before.y} x2={here.x} y2={here.y} />}
                  <circle cx={here.x} cy={here.y} r={days.length > 31 ? 1.5 : 3}>
                    <title>{`${shortDay(day)}, ${one.name}: ${format(here.value)}`}</title>
                  </circle>
                </g>
              )
            );
          })}
        </g>
      ))}
    </Frame>
  );
}
