/** Plots by day. Every length is a percentage, so they fit any width and their text keeps its size. */

import type { ComponentChildren } from "preact";
import { nameOf, type Series, shortDay } from "./series";
import type { Amounts } from "./types";

interface Props {
  title: string;
  days: string[];
  series: Series[];
  measure: (amounts: Amounts) => number;
  format: (value: number) => string;
}

const percent = (share: number) => `${100 * share}%`;

/** The next number up whose half is also round. */
function roundUp(value: number) {
  const unit = 10 ** Math.floor(Math.log10(value || 1));
  return unit * ([1, 1.2, 1.6, 2, 3, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}

function Frame(props: Props & { top: number; summary: string; children: ComponentChildren }) {
  const { title, days, top, format } = props;
  const marked = [0, days.length >> 1, -1].map((at) => shortDay(days.at(at) ?? ""));
  return (
    <figure class="plot">
      <figcaption>{title}</figcaption>
      <div class="plot-values" aria-hidden="true">
        {[top, top / 2, 0].map((value) => (
          <span key={value}>{format(value)}</span>
        ))}
      </div>
      <svg role="img" aria-label={`${title}. ${props.summary} The tables below have the numbers.`}>
        {["0", "50%", "100%"].map((y) => (
          <line key={y} class="plot-rule" x2="100%" y1={y} y2={y} />
        ))}
        {props.children}
      </svg>
      <div class="plot-days" aria-hidden="true">
        {marked.map((day) => (
          <span key={day}>{day}</span>
        ))}
      </div>
    </figure>
  );
}

export function StackedBars(props: Props) {
  const { days, series, measure, format } = props;
  const heightOf = (day: string, stack: Series[]) =>
    stack.reduce((sum, { days: used }) => sum + (used[day] ? measure(used[day]) : 0), 0);
  const totals = days.map((day) => heightOf(day, series));
  const most = Math.max(...totals);
  const top = roundUp(most);
  const summary = `The most was ${format(most)}, on ${shortDay(days[totals.indexOf(most)] ?? "")}.`;
  return (
    <Frame {...props} top={top} summary={summary}>
      {series.map((one, rank) => (
        <g key={one.name} data-series={rank}>
          {days.map((day, at) => {
            const value = heightOf(day, [one]);
            return (
              value > 0 && (
                <rect
                  key={day}
                  x={percent((at + 0.12) / days.length)}
                  y={percent(1 - heightOf(day, series.slice(0, rank + 1)) / top)}
                  width={percent(0.76 / days.length)}
                  height={percent(value / top)}
                >
                  <title>{`${shortDay(day)}, ${nameOf(one)}: ${format(value)}`}</title>
                </rect>
              )
            );
          })}
        </g>
      ))}
    </Frame>
  );
}

/** For shares of one. A day without use has no share, and leaves a gap in its line. */
export function ShareLines(props: Props & { summary: string }) {
  const { days, series, measure, format } = props;
  const pointOf = (one: Series, at: number) => {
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
                    <title>{`${shortDay(day)}, ${nameOf(one)}: ${format(here.value)}`}</title>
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
