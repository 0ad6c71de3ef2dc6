import { Fragment } from "preact";
import { useMemo } from "preact/hooks";
import type { Excerpt } from "./types";

/** Each page of a part, as the texts before, inside and after the cited passage. */
function pagesOf({ text, start, cited }: Excerpt) {
  const { start: from, end: to } = cited ?? { start: 0, end: 0 };
  let offset = start;
  return text.split("\f").map((page) => {
    // The server counts code points, and a string's indices count UTF-16 units.
    const points = [...page];
    const cuts = [0, Math.max(0, from - offset), Math.max(0, to - offset), points.length];
    offset += points.length + 1;
    return [0, 1, 2].map((at) => points.slice(cuts[at], cuts[at + 1]).join(""));
  });
}

export function DocumentText({ excerpt }: { excerpt: Excerpt }) {
  const pages = useMemo(() => pagesOf(excerpt), [excerpt]);
  return (
    <article class="knowledge-text">
      {pages.map(([before, inside, after], at) => (
        <Fragment key={at}>
          {at > 0 && <p class="divider">{excerpt.start ? "Next page" : `Page ${at + 1}`}</p>}
          <p>
            {before}
            {inside && <mark>{inside}</mark>}
            {after}
          </p>
        </Fragment>
      ))}
    </article>
  );
}
