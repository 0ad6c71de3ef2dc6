import { useState } from "preact/hooks";
import type { Amounts, UsageReport } from "../../types";
import { count, dollars, share } from "../parts/format";
import { shortDay } from "../parts/Plot";
import { daysOf, nameOf } from "./series";

const COLUMNS: Record<string, (amounts: Amounts) => string> = {
  Cost: (used) => dollars(used.dollars),
  "Tokens in": (used) => count(used.prompt_tokens),
  Cached: (used) => share(used.cached_tokens, used.prompt_tokens),
  "Tokens out": (used) => count(used.output_tokens),
  Calls: (used) => count(used.calls),
};

type Line = [names: string[], amounts: Amounts];

function Table(props: { label: string; headings: string[]; lines: Line[]; total?: Amounts }) {
  const row = ([names, amounts]: Line) => (
    <tr key={names.join()}>
      {names.map((name, at) => (
        <th key={at} scope="row">
          <bdi>{name}</bdi>
        </th>
      ))}
      {Object.entries(COLUMNS).map(([heading, cell]) => (
        <td key={heading}>{cell(amounts)}</td>
      ))}
    </tr>
  );
  return (
    <section class="usage-table" aria-label={props.label} tabIndex={0}>
      <table>
        <thead>
          <tr>
            {[...props.headings, ...Object.keys(COLUMNS)].map((heading) => (
              <th key={heading} scope="col" data-number={heading in COLUMNS}>
                {heading}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>{props.lines.map(row)}</tbody>
        {props.total && <tfoot>{row([["Total"], props.total])}</tfoot>}
      </table>
    </section>
  );
}

/** The numbers of the plots, with every group by itself. */
export function Tables({ report, heading }: { report: UsageReport; heading: string }) {
  // A year of a large household is many thousands of rows.
  const [open, setOpen] = useState(false);
  const byDay = () =>
    daysOf(report)
      .reverse()
      .flatMap((day) =>
        report.groups.flatMap((group): Line[] =>
          group.days[day] ? [[[shortDay(day), nameOf(group)], group.days[day]]] : [],
        ),
      );
  return (
    <>
      <Table
        label="Totals"
        headings={[heading]}
        lines={report.groups.map((group) => [[nameOf(group)], group])}
        total={report.total}
      />
      <details onToggle={(event) => setOpen(event.currentTarget.open)}>
        <summary>The numbers for each day</summary>
        {open && <Table label="Each day" headings={["Day", heading]} lines={byDay()} />}
      </details>
    </>
  );
}
