/** Plots by day. Every length is a percentage, so they fit any width and their text keeps its size. */

import type { ComponentChildren } from "preact";
import "./plot.css";

export interface Series<T> {
  name: string;
  days: Record<string, T>;
}

export interface Props<T> {
  title: string;
  /** Where someone who cannot see it finds the numbers. */
  numbers: string;
  days: string[];
  series: Series<T>[];
  measure: (amounts: T) => number;
  format: (value: number) => string;
}

/** The days are the server's, so the browser's time zone must not move them. */
export const shortDay = (day: string) =>
  new Date(day).toLocaleDateString(undefined, { month: "short", day: "numeric", timeZone: "UTC" });

export const percent = (share: number) => `${100 * share}%`;

/** The next number up whose half is also round. */
function roundUp(value: number) {
  const unit = 10 ** Math.floor(Math.log10(value || 1));
  return unit * ([1, 1.2, 1.6, 2, 3, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}

export function Legend({ names }: { names: string[] }) {
  return (
    <ul class="plot-legend" aria-label="Legend">
      {names.map((name, rank) => (
        <li key={name} data-series={rank}>
          <bdi>{name}</bdi>
        </li>
      ))}
    </ul>
  );
}

export function Frame<T>(
  props: Props<T> & { top: number; summary: string; children: ComponentChildren },
) {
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
      <svg role="img" aria-label={`${title}. ${props.summary} ${props.numbers}`}>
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

export function StackedBars<T>(props: Props<T>) {
  const { days, series, measure, format } = props;
  const heightOf = (day: string, stack: Series<T>[]) =>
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
                  <title>{`${shortDay(day)}, ${one.name}: ${format(value)}`}</title>
                </rect>
              )
            );
          })}
        </g>
      ))}
    </Frame>
  );
}
