/** A report, arranged for plotting. */

import type { Amounts, UsageGroup, UsageReport } from "../../types";

/** As many as there are colours that can be told apart. */
const MOST_SERIES = 6;
const DAY_MS = 86_400_000;

export interface Series {
  name: string;
  days: Record<string, Amounts>;
}

export const nameOf = ({ name }: Series) => name || "No agent";
export const tokensOf = (amounts: Amounts) => amounts.prompt_tokens + amounts.output_tokens;

export function daysOf({ first_day, last_day }: UsageReport): string[] {
  const first = Date.parse(first_day);
  return Array.from({ length: (Date.parse(last_day) - first) / DAY_MS + 1 }, (_, at) =>
    new Date(first + at * DAY_MS).toISOString().slice(0, 10),
  );
}

function merged(groups: UsageGroup[]): Series {
  const days: Series["days"] = {};
  for (const [day, more] of groups.flatMap((group) => Object.entries(group.days))) {
    const sum = (field: keyof Amounts) => (days[day]?.[field] ?? 0) + more[field];
    days[day] = {
      calls: sum("calls"),
      prompt_tokens: sum("prompt_tokens"),
      cached_tokens: sum("cached_tokens"),
      output_tokens: sum("output_tokens"),
      dollars: sum("dollars"),
    };
  }
  return { name: `${groups.length} others`, days };
}

/** Those with the largest share of either the tokens or the cost, and the rest as one. */
export function seriesOf({ groups, total }: UsageReport): Series[] {
  if (groups.length <= MOST_SERIES) return groups;
  const weight = (group: UsageGroup) =>
    Math.max(tokensOf(group) / (tokensOf(total) || 1), group.dollars / (total.dollars || 1));
  const ranked = [...groups].sort((a, b) => weight(b) - weight(a));
  return [...ranked.slice(0, MOST_SERIES - 1), merged(ranked.slice(MOST_SERIES - 1))];
}
